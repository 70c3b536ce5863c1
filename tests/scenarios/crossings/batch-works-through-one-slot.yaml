description: >-
  Three batch allocations share room for one, and one of them fails for good.
steps:
  - add_node: {name: n1, cpu: 600}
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
  - observe: first
  - complete: web.app[0]
  - observe: second
  - fail: web.app[1]
  - observe: third
  - complete: web.app[2]
  - observe: done
