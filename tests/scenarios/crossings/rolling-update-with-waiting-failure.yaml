description: >-
  A rolling update begins while the highest index waits for its delay.
config: {health: manual}
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            reschedule {
              delay          = "12s"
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
  - healthy: ["web.app[0]", "web.app[1]", "web.app[2]"]
  - fail: web.app[2]
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            reschedule {
              delay          = "12s"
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
  - observe: begun
  - advance: 12s
  - observe: due
  - healthy: web.app[0]
  - observe: one
