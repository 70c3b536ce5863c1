description: >-
  Automatic promotion waits until every canary is healthy; then the rest roll.
config:
  health: manual
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            update {
              canary       = 2
              auto_promote = true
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
              canary       = 2
              auto_promote = true
            }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - healthy: web.app[0]
  - observe: one-healthy
  - healthy: web.app[1]
  - observe: promoted
  - healthy: web.app[2]
  - observe: done
