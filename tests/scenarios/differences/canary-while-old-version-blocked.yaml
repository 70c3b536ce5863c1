description: >-
  A canary version comes while the old version is short of room.
steps:
  - add_node: {name: n1, cpu: 1300}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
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
              resources { cpu = 200 }
            }
          }
        }
  - observe: canary
  - promote: web
  - observe: promoted
