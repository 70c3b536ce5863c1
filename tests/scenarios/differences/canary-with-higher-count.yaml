description: >-
  A count raised with a canary waits for promotion. The old allocation that shares the canary's
  name is then no surplus, so it is updated under the last free index.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { canary = 1 }
            reschedule {
              delay          = "5s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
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
          group "app" {
            count = 4
            update { canary = 1 }
            reschedule {
              delay          = "5s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
            }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: canary
  - promote: web
  - observe: promoted
