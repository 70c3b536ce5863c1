description: >-
  A stopped service allocation is replaced at once and uses no attempt. It stops even when its
  replacement is blocked.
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
  - stop_alloc: web.app[1]
  - observe: replaced
  - ineligible: n1
  - stop_alloc: web.app[0]
  - observe: blocked
  - eligible: n1
  - observe: placed
