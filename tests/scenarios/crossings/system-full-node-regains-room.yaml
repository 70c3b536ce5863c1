description: >-
  A system job is unplaced on a full node, and starts there when room returns.
steps:
  - add_node: {name: n1, cpu: 1000}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 800 }
            }
          }
        }
  - add_node: {name: n2, cpu: 8000}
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
  - observe: full
  - stop_job: web
  - observe: room
