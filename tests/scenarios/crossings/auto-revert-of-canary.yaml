description: >-
  A failed canary reverts the job, which then needs no canary.
config: {health: manual}
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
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
  - healthy: ["web.app[0]", "web.app[1]"]
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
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
  - fail: web.app[0]
  - observe: reverted
