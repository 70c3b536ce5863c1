description: >-
  A service's group is scaled to zero and back after one allocation has completed by itself.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { max_parallel = 0 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - complete: web.app[0]
  - scale: {job: web, group: app, count: 0}
  - observe: zero
  - scale: {job: web, group: app, count: 2}
  - observe: back
