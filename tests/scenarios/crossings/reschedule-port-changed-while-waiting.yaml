description: >-
  The static port changes while a failure waits for its delay.
steps:
  - add_node: {name: n1}
  - add_node: {name: n2, cpu: 8000}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { max_parallel = 0 }
            reschedule {
              delay          = "8s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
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
  - fail: web.app[0]
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { max_parallel = 0 }
            reschedule {
              delay          = "8s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
            }
            network {
              port "http" { static = 81 }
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
