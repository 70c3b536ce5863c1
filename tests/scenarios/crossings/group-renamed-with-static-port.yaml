description: >-
  A group is renamed, and keeps its static port.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "old" {
            count = 1
            network {
              port "http" { static = 80 }
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - submit:
      hcl: |
        job "web" {
          group "new" {
            count = 1
            network {
              port "http" { static = 80 }
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: renamed
