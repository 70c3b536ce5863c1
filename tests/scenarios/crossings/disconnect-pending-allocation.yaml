description: >-
  On a disconnected node a pending allocation is lost and replaced at once. The running one is
  unknown, and is not replaced while its deployment runs.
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
  - pause: n1
  - scale: {job: web, group: app, count: 2}
  - add_node: {name: n2, cpu: 8000}
  - node_down: n1
  - observe: disconnected
  - advance: 7s
  - observe: replaced
