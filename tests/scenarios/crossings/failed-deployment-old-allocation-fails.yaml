description: >-
  An old allocation fails after the deployment has failed.
config: {health: manual}
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            reschedule {
              delay          = "5s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
            }
            update { progress_deadline = "0s" }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - healthy: ["web.app[0]", "web.app[1]", "web.app[2]"]
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            reschedule {
              delay          = "5s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
            }
            update { progress_deadline = "0s" }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - unhealthy: web.app[0]
  - observe: failed
  - fail: web.app[2]
  - advance: 7s
  - observe: later
