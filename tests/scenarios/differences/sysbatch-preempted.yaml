description: >-
  A sysbatch allocation is evicted by a system job that then stops.
steps:
  - add_node: {name: n1, cpu: 1000}
  - submit:
      hcl: |
        job "web" {
          type = "sysbatch"
          priority = 20
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 800 }
            }
          }
        }
  - submit:
      hcl: |
        job "vip" {
          type = "system"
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
  - stop_job: vip
  - observe: after
