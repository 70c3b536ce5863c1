description: >-
  A partly blocked job is updated to a size that fits.
steps:
  - add_node: {name: n1, cpu: 2000}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 900 }
            }
          }
        }
  - observe: blocked
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 600 }
            }
          }
        }
  - observe: smaller
