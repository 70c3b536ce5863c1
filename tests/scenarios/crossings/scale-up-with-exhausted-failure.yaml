description: >-
  A group with a failure that has no attempt left is scaled up, with a deployment, and is then
  updated.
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
  - fail: web.app[0]
  - scale: {job: web, group: app, count: 3}
  - observe: scaled
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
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
  - observe: updated
