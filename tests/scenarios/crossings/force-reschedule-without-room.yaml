description: >-
  A forced replacement finds no room, and then does.
steps:
  - add_node: {name: n1, cpu: 1000}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 1
            update { max_parallel = 0 }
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
              resources { cpu = 800 }
            }
          }
        }
  - fail: web.app[0]
  - advance: 7s
  - fail: web.app[0]
  - submit:
      hcl: |
        job "other" {
          group "app" {
            count = 1
            update { max_parallel = 0 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 800 }
            }
          }
        }
  - force_reschedule: web
  - observe: blocked
  - stop_job: other
  - observe: placed
