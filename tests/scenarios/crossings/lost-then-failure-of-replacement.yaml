description: >-
  A lost allocation's replacement fails, and the only other node returns during the delay.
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
              attempts       = 1
              interval       = "1h"
              unlimited      = false
            }
            network {
              port "http" { static = 80 }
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
  - fail: web.app[0]
  - node_up: n1
  - observe: waiting
  - advance: 7s
  - observe: replaced
  - fail: web.app[0]
  - observe: exhausted
