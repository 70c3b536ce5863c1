description: >-
  A replacement is evicted, comes back, and fails again.
config: {preemption: {service: true, batch: true}}
steps:
  - add_node: {name: n1, cpu: 1000}
  - submit:
      hcl: |
        job "web" {
          priority = 20
          group "app" {
            count = 1
            update { max_parallel = 0 }
            reschedule {
              delay          = "5s"
              delay_function = "constant"
              attempts       = 2
              interval       = "1h"
              unlimited      = false
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 800 }
            }
          }
        }
  - fail: web.app[0]
  - advance: 7s
  - submit:
      hcl: |
        job "vip" {
          priority = 80
          group "app" {
            count = 1
            update { max_parallel = 0 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 800 }
            }
          }
        }
  - observe: evicted
  - stop_job: vip
  - observe: back
