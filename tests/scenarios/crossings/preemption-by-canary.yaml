description: >-
  A canary evicts a lower job, which returns after promotion.
config: {preemption: {service: true, batch: true}}
steps:
  - add_node: {name: n1, cpu: 1000}
  - submit:
      hcl: |
        job "web" {
          priority = 80
          group "app" {
            count = 1
            update { canary = 1 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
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
              resources { cpu = 500 }
            }
          }
        }
  - submit:
      hcl: |
        job "web" {
          priority = 80
          group "app" {
            count = 1
            update { canary = 1 }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: evicted
  - promote: web
  - observe: promoted
