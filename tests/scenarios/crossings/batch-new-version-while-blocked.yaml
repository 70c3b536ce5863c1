description: >-
  A batch job with a finished and a blocked allocation is made smaller.
steps:
  - add_node: {name: n1, cpu: 1000}
  - submit:
      hcl: |
        job "web" {
          type = "batch"
          group "app" {
            count = 3
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 800 }
            }
          }
        }
  - complete: web.app[0]
  - submit:
      hcl: |
        job "web" {
          type = "batch"
          group "app" {
            count = 3
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 300 }
            }
          }
        }
  - observe: smaller
