description: >-
  At lost_after an allocation that was already replaced is lost, and is not replaced again.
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
            disconnect { lost_after = "14s" }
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
  - observe: replaced
  - advance: 10s
  - observe: expired
  - node_up: n1
  - observe: returned
