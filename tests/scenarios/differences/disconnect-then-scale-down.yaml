description: >-
  Scaling down while disconnected stops the highest replacement, and updates the lowest unknown
  allocation in place. On return only that original runs.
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
  - add_node: {name: n2, cpu: 8000}
  - node_down: n1
  - advance: 7s
  - scale: {job: web, group: app, count: 1}
  - observe: scaled
  - node_up: n1
  - observe: returned
