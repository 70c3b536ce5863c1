description: >-
  A preempted system allocation is unplaced until room returns.
config:
  preemption: {service: true}
steps:
  - add_node: {name: n1, cpu: 1000}
  - submit:
      hcl: |
        job "agent" {
          type     = "system"
          priority = 20
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - submit:
      hcl: |
        job "web" {
          priority = 80
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 800 }
            }
          }
        }
  - observe: evicted
  - stop_job: web
  - observe: room
