description: >-
  When the highest index has failed and waits for its delay, scaling down stops one of the live
  allocations, and the failed one is still replaced.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            reschedule {
              delay          = "12s"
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
  - fail: web.app[2]
  - scale: {job: web, group: app, count: 2}
  - observe: scaled
  - advance: 13s
  - observe: due
