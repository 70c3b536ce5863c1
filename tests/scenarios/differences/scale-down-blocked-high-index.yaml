description: >-
  Scaling down while the highest index awaits an eligible node changes no allocation. Once the
  node is eligible it is replaced, and the replacement stops as surplus.
steps:
  - add_node: {name: n1}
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
  - ineligible: n1
  - fail: web.app[2]
  - advance: 7s
  - observe: blocked
  - scale: {job: web, group: app, count: 2}
  - observe: scaled
  - eligible: n1
  - observe: eligible
