description: >-
  A system update that does not fit stops the old allocation all the same.
steps:
  - add_node: {name: n1, cpu: 1000}
  - submit:
      hcl: |
        job "agent" {
          type = "system"
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - submit:
      hcl: |
        job "agent" {
          type = "system"
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 2000 }
            }
          }
        }
  - observe: too-big
  - submit:
      hcl: |
        job "agent" {
          type = "system"
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 800 }
            }
          }
        }
  - observe: fits
