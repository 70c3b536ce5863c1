description: >-
  The node of old and new allocations is lost in a rolling update.
config: {health: manual}
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - healthy: ["web.app[0]", "web.app[1]", "web.app[2]"]
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n2, cpu: 8000}
  - node_down: n1
  - observe: lost
  - healthy: ["web.app[0]", "web.app[1]", "web.app[2]"]
  - observe: done
