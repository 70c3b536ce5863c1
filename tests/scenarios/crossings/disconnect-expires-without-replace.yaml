description: >-
  At lost_after an allocation is lost and replaced, even with replace = false.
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
              lost_after = "10s"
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
  - observe: unknown
  - advance: 13s
  - observe: expired
  - node_up: n1
  - observe: returned
