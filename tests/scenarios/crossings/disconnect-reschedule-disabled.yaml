description: >-
  With rescheduling disabled an unknown allocation is replaced only once it is lost.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            reschedule {
              attempts  = 0
              unlimited = false
            }
            disconnect { lost_after = "10s" }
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
