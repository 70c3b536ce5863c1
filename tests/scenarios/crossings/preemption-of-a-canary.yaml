description: >-
  A preempted canary is placed again as a canary when room returns, and can be promoted.
config:
  preemption: {service: true}
steps:
  - add_node: {name: n1, cpu: 500}
  - submit:
      hcl: |
        job "web" {
          priority = 20
          group "app" {
            update { canary = 1 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n2, cpu: 1000}
  - submit:
      hcl: |
        job "web" {
          priority = 20
          group "app" {
            update { canary = 1 }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - submit:
      hcl: |
        job "high" {
          priority = 80
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 1000 }
            }
          }
        }
  - observe: evicted
  - stop_job: high
  - observe: room
  - promote: web
  - observe: promoted
