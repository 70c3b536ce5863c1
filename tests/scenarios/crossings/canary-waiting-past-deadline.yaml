description: >-
  A failed canary's delay outlasts the progress deadline.
config: {health: manual}
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 1
            update {
              canary            = 1
              min_healthy_time  = "1s"
              healthy_deadline  = "2s"
              progress_deadline = "6s"
            }
            reschedule {
              delay          = "1m"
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
  - healthy: web.app[0]
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 1
            update {
              canary            = 1
              min_healthy_time  = "1s"
              healthy_deadline  = "2s"
              progress_deadline = "6s"
            }
            reschedule {
              delay          = "1m"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
            }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - fail: web.app[0]
  - advance: 8s
  - observe: failed
