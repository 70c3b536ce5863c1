description: >-
  A node is lost with a finished, a waiting and a running batch allocation, and returns.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          type = "batch"
          group "app" {
            count = 3
            reschedule {
              delay          = "8s"
              delay_function = "constant"
              attempts       = 1
              interval       = "1h"
              unlimited      = false
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n2, cpu: 8000}
  - complete: web.app[0]
  - fail: web.app[1]
  - node_down: n1
  - observe: lost
  - advance: 10s
  - observe: replaced
  - node_up: n1
  - observe: back
