description: >-
  A group is scaled up, with a deployment, while a failure waits for its delay.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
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
  - scale: {job: web, group: app, count: 3}
  - observe: scaled
  - advance: 10s
  - observe: replaced
