description: >-
  A sysbatch allocation is stopped by hand.
steps:
  - add_node: {name: n1}
  - add_node: {name: n2, cpu: 8000}
  - submit:
      hcl: |
        job "web" {
          type = "sysbatch"
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - stop_alloc: web.app[0]@n1
  - observe: stopped
  - force_reschedule: web
  - observe: evaluated
