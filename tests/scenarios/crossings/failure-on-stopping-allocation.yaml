description: >-
  An allocation that was scaled away fails before it exits, and the group grows again.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { max_parallel = 0 }
            reschedule {
              delay          = "5s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - pause: n1
  - scale: {job: web, group: app, count: 1}
  - fail: web.app[1]
  - observe: failed
  - scale: {job: web, group: app, count: 2}
  - resume: n1
  - advance: 6s
  - observe: back
