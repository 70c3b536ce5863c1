description: >-
  A destructive update stops and replaces an unknown allocation at once. The reschedule delay then
  brings no second replacement.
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
            disconnect {
              lost_after = "1h"
              reconcile  = "keep_original"
            }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: updated
  - advance: 12s
  - observe: due
  - node_up: n1
  - observe: returned
