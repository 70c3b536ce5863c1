description: >-
  An old allocation fails after a canary has failed its deployment.
config: {health: manual}
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update {
              canary            = 1
              progress_deadline = "0s"
            }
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
            update {
              canary            = 1
              progress_deadline = "0s"
            }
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
  - unhealthy: web.app[0]
  - observe: failed
  - fail: web.app[1]
  - advance: 7s
  - observe: later
