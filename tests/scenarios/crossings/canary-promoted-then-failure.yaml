description: >-
  An allocation fails after promotion, and the job reverts by way of a canary.
config: {health: manual}
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            update {
              canary      = 1
              auto_revert = true
            }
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
  - healthy: ["web.app[0]", "web.app[1]", "web.app[2]"]
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            update {
              canary      = 1
              auto_revert = true
            }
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
  - healthy: web.app[0]
  - promote: web
  - fail: web.app[1]
  - observe: reverted
