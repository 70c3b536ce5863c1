description: >-
  The node of an allocation that failed for good goes down.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { max_parallel = 0 }
            reschedule {
              attempts  = 0
              unlimited = false
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n2, cpu: 8000}
  - fail: web.app[0]
  - node_down: n1
  - observe: lost
  - node_up: n1
  - observe: back
