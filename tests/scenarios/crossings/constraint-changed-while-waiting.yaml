description: >-
  A constraint changes while a failure waits for its delay.
steps:
  - add_node: {name: n1}
  - add_node: {name: n2, cpu: 8000}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            reschedule {
              delay          = "10s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
            }
            constraint {
              attribute = "${node.unique.name}"
              value     = "n1"
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - fail: web.app[1]
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            reschedule {
              delay          = "10s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
            }
            constraint {
              attribute = "${node.unique.name}"
              value     = "n2"
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: changed
  - advance: 10s
  - observe: later
