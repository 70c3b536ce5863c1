description: >-
  Two groups may not share a host, and one's replacement has only its own node.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          constraint {
            operator = "distinct_hosts"
            value    = "true"
          }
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
        }
  - observe: blocked
  - fail: web.api[0]
  - observe: swapped
  - advance: 7s
  - observe: due
  - add_node: {name: n2, cpu: 8000}
  - observe: room
