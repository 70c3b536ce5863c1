description: >-
  Replacing an unknown service allocation uses an attempt of a limited policy.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            reschedule {
              delay          = "5s"
              delay_function = "constant"
              attempts       = 1
              interval       = "1h"
              unlimited      = false
            }
            disconnect { lost_after = "1h" }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n2, cpu: 8000}
  - node_down: n1
  - observe: unknown
  - advance: 9s
  - observe: later
  - node_up: n1
  - observe: returned
