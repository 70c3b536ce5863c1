description: >-
  With a sticky disk an update, a reschedule and a stop all stay on the node, though another
  scores higher. Only a drain moves it.
steps:
  - add_node: {name: n1, cpu: 8000}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            reschedule {
              delay          = "5s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
            }
            ephemeral_disk { sticky = true }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n2, cpu: 1000}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            reschedule {
              delay          = "5s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
            }
            ephemeral_disk { sticky = true }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: updated
  - fail: web.app[0]
  - advance: 7s
  - observe: rescheduled
  - stop_alloc: web.app[0]
  - observe: stopped
  - drain: n1
  - observe: drained
