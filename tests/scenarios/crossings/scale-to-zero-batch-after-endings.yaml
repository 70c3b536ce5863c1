description: >-
  A batch group with a finished, a failed and a running allocation is scaled to zero and back.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          type = "batch"
          group "app" {
            count = 3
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
  - complete: web.app[0]
  - fail: web.app[1]
  - scale: {job: web, group: app, count: 0}
  - observe: zero
  - scale: {job: web, group: app, count: 3}
  - observe: back
