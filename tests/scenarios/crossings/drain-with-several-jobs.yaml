description: >-
  A drain meets a service, a waiting failure, a batch job and a system job.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { max_parallel = 0 }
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
  - submit:
      hcl: |
        job "calc" {
          type = "batch"
          group "app" {
            count = 1
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - submit:
      hcl: |
        job "logs" {
          type = "system"
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n2, cpu: 8000}
  - fail: web.app[1]
  - drain: n1
  - observe: draining
  - complete: calc.app[0]
  - observe: drained
  - advance: 14s
  - eligible: n1
  - observe: back
