description: >-
  A group with a failure that has no attempt left is scaled to zero and back.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { max_parallel = 0 }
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
  - scale: {job: web, group: app, count: 0}
  - observe: zero
  - scale: {job: web, group: app, count: 2}
  - observe: back
