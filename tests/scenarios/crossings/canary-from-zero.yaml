description: >-
  A group with canaries is changed while its count is zero, and scaled up.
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
  - scale: {job: web, group: app, count: 0}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 0
            update { canary = 1 }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: zero
  - scale: {job: web, group: app, count: 2}
  - observe: back
