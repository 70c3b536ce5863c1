description: >-
  A batch group is removed after a new version has run its finished work again.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          type = "batch"
          group "app" {
            count = 1
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
          group "db" {
            count = 1
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - complete: web.db[0]
  - scale: {job: web, group: app, count: 2}
  - submit:
      hcl: |
        job "web" {
          type = "batch"
          group "app" {
            count = 2
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: removed
