description: >-
  Scaling down while a replacement lacks room stops nothing, and the failed allocation takes the
  new version. Once it is replaced the highest index stops.
steps:
  - add_node: {name: n1, cpu: 1500}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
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
  - fail: web.app[0]
  - submit:
      hcl: |
        job "other" {
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - advance: 7s
  - observe: blocked
  - scale: {job: web, group: app, count: 2}
  - observe: scaled
  - stop_job: other
  - observe: room
