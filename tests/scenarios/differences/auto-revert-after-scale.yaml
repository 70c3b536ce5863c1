description: >-
  A revert goes back to the scaled version.
config: {health: manual}
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 1
            update { auto_revert = true }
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
  - healthy: web.app[0]
  - scale: {job: web, group: app, count: 2}
  - healthy: ["web.app[0]", "web.app[1]"]
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            update { auto_revert = true }
            reschedule {
              attempts  = 0
              unlimited = false
            }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - fail: web.app[2]
  - observe: reverted
