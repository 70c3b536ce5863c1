description: >-
  A replacement that is stopped by hand on an ineligible node waits for another node.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 1
            update { max_parallel = 0 }
            reschedule {
              delay          = "5s"
              delay_function = "constant"
              attempts       = 2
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
  - fail: web.app[0]
  - advance: 7s
  - ineligible: n1
  - stop_alloc: web.app[0]
  - observe: blocked
  - add_node: {name: n2, cpu: 8000}
  - observe: placed
