description: >-
  The spread algorithm is weighed against anti-affinity and the reschedule penalty, in placing,
  rescheduling and updating.
config:
  algorithm: spread
steps:
  - add_node: {name: n1, cpu: 2000}
  - add_node: {name: n2, cpu: 6000}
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
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: placed
  - fail: web.app[0]
  - advance: 7s
  - observe: rescheduled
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
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: updated
