description: >-
  A service is scaled to zero after an allocation that exited has been replaced.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 1
            update { max_parallel = 0 }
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
