description: >-
  Another job takes a failed allocation's static port during its delay.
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
  - advance: 7s
  - fail: web.app[0]
  - submit:
      hcl: |
        job "other" {
          group "app" {
            count = 1
            update { max_parallel = 0 }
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
  - advance: 7s
  - observe: blocked
  - stop_job: other
  - observe: freed
