description: >-
  A blocked replacement of an unknown allocation is dropped when the node returns.
steps:
  - add_node: {name: n1}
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
            disconnect {
              lost_after = "1h"
              reconcile  = "keep_original"
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - node_down: n1
  - advance: 7s
  - observe: blocked
  - node_up: n1
  - observe: returned
  - add_node: {name: n2, cpu: 8000}
  - observe: room
