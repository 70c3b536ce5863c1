description: >-
  Scaling after a failed deployment starts a new one, which reopens the unhealthy allocation's
  health and carries on the update.
config:
  health: manual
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
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - unhealthy: web.app[0]
  - observe: failed
  - scale: {job: web, group: app, count: 3}
  - observe: scaled
  - healthy: ["web.app[0]", "web.app[2]"]
  - observe: healthy
