description: >-
  A sysbatch job waits for room on one of its nodes.
steps:
  - add_node: {name: n1, cpu: 1000}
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
  - add_node: {name: n2, cpu: 8000}
  - submit:
      hcl: |
        job "web" {
          type = "sysbatch"
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - complete: web.app[0]@n2
  - observe: blocked
  - stop_job: other
  - observe: placed
