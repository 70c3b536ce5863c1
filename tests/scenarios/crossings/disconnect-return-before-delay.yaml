description: >-
  A node that returns before the reschedule delay causes no replacement. A second disconnect
  starts a new delay.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            reschedule {
              delay          = "10s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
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
  - node_up: n1
  - observe: returned
  - advance: 12s
  - observe: due
  - node_down: n1
  - observe: again
  - advance: 13s
  - observe: replaced
