description: >-
  A service allocation that completes is replaced only by the next evaluation, with no
  predecessor.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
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
  - complete: web.app[0]
  - observe: completed
  - advance: 7s
  - observe: later
  - force_reschedule: web
  - observe: evaluated
