description: >-
  A group is scaled to zero and back while a failure waits for its delay.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { max_parallel = 0 }
            reschedule {
              delay          = "10s"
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
  - fail: web.app[0]
  - scale: {job: web, group: app, count: 0}
  - observe: zero
  - scale: {job: web, group: app, count: 2}
  - observe: back
  - advance: 12s
  - observe: later
