description: >-
  A canary fails its deployment, and a newer version follows.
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
  - pause: n1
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
  - fail: web.app[0]
  - resume: n1
  - observe: failed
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
              config { image = "app:3" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: newer
  - promote: web
  - observe: promoted
