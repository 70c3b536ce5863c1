description: >-
  On a disconnected node only the group with lost_after is unknown; the other is lost and
  replaced.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "api" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
          group "app" {
            reschedule {
              delay          = "5s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
            }
            disconnect {
              lost_after = "1h"
              replace    = false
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
  - observe: disconnected
  - node_up: n1
  - observe: returned
