description: >-
  A batch group is scaled to zero after a new version has run its finished work again.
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
        }
  - complete: web.app[0]
  - scale: {job: web, group: app, count: 2}
  - scale: {job: web, group: app, count: 0}
  - observe: zero
