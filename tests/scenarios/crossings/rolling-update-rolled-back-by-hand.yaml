description: >-
  The old spec is submitted again in the middle of a rolling update.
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
  - healthy: web.app[0]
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
  - observe: back
  - healthy: web.app[2]
  - observe: one
  - healthy: web.app[0]
  - healthy: web.app[1]
  - observe: done
