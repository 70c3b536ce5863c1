description: >-
  One group is blocked while the other fails and is replaced.
steps:
  - add_node: {name: n1, cpu: 2000}
  - submit:
      hcl: |
        job "web" {
          group "api" {
            count = 1
            update { max_parallel = 0 }
            reschedule {
              delay          = "5s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
          group "db" {
            count = 2
            update { max_parallel = 0 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 1200 }
            }
          }
        }
  - observe: blocked
  - fail: web.api[0]
  - advance: 7s
  - observe: replaced
  - add_node: {name: n2, cpu: 1300}
  - observe: placed
