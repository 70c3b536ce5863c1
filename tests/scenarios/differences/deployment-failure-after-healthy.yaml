description: >-
  An allocation that fails after it was healthy is not replaced while the deployment runs. The
  deployment succeeds without it, and it waits for the next evaluation.
config:
  health: manual
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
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
  - healthy: ["web.app[0]", "web.app[1]"]
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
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
  - healthy: web.app[0]
  - fail: web.app[0]
  - advance: 7s
  - observe: held
  - healthy: web.app[1]
  - observe: rest-healthy
  - force_reschedule: web
  - observe: forced
