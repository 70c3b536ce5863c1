description: >-
  A version with canaries comes when every old allocation has failed for good.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 1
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
  - fail: web.app[0]
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 1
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
  - observe: canary
  - promote: web
  - observe: promoted
