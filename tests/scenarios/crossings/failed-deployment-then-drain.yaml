description: >-
  The node is drained after a rolling update has failed.
config: {health: manual}
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            reschedule {
              attempts  = 0
              unlimited = false
            }
            migrate { max_parallel = 2 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - healthy: ["web.app[0]", "web.app[1]"]
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            reschedule {
              attempts  = 0
              unlimited = false
            }
            migrate { max_parallel = 2 }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - unhealthy: web.app[0]
  - add_node: {name: n2, cpu: 8000}
  - drain: n1
  - observe: draining
