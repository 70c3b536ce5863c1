description: >-
  Stopping a job stops an unknown allocation and its replacement. The unknown one ends when its
  node returns.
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
  - add_node: {name: n2, cpu: 8000}
  - node_down: n1
  - advance: 7s
  - stop_job: web
  - observe: stopped
  - node_up: n1
  - observe: returned
