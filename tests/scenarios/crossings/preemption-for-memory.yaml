description: >-
  Preemption for memory evicts the one allocation closest to the need, which returns only when
  enough is free.
config:
  preemption: {service: true}
steps:
  - add_node: {name: n1, memory_mb: 4000}
  - submit:
      hcl: |
        job "busy" {
          priority = 20
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources {
                cpu    = 2000
                memory = 500
              }
            }
          }
        }
  - submit:
      hcl: |
        job "large" {
          priority = 20
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources {
                cpu    = 200
                memory = 2000
              }
            }
          }
        }
  - submit:
      hcl: |
        job "small" {
          priority = 20
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources {
                cpu    = 300
                memory = 1000
              }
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
              resources {
                cpu    = 200
                memory = 2200
              }
            }
          }
        }
  - observe: evicted
  - stop_job: small
  - stop_job: busy
  - observe: not-enough
  - stop_job: web
  - observe: room
