description: >-
  A replacement evicts the job that took its room during the delay.
config: {preemption: {service: true, batch: true}}
steps:
  - add_node: {name: n1, cpu: 1000}
  - submit:
      hcl: |
        job "web" {
          priority = 80
          group "app" {
            count = 1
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
              resources { cpu = 800 }
            }
          }
        }
  - fail: web.app[0]
  - submit:
      hcl: |
        job "low" {
          priority = 20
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
  - observe: taken
  - advance: 7s
  - observe: evicted
