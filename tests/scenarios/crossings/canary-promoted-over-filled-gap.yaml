description: >-
  An allocation of the canary's name once exited by itself, and has been replaced.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { canary = 1 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - complete: web.app[0]
  - force_reschedule: web
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { canary = 1 }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - promote: web
  - observe: promoted
