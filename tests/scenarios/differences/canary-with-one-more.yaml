description: >-
  When the count rises by one with a canary, promotion places no new name. The old allocation that
  shares the canary's name is updated under the free index.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { canary = 1 }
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
            count = 3
            update { canary = 1 }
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
