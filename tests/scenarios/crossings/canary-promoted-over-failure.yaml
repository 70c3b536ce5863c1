description: >-
  A canary is promoted over an old allocation that has failed for good.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { canary = 1 }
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
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { canary = 1 }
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
  - fail: web.app[1]
  - observe: failed
  - promote: web
  - observe: promoted
