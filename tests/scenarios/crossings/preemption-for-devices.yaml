description: >-
  Preemption for devices counts free instances, takes the lowest priority that holds one, and
  spares a job that holds none.
config:
  preemption: {service: true}
steps:
  - add_node: {name: n1, devices: [{name: nvidia/gpu/t4, count: 4}]}
  - submit:
      hcl: |
        job "pair" {
          priority = 30
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources {
                cpu = 500
                device "gpu" { count = 2 }
              }
            }
          }
        }
  - submit:
      hcl: |
        job "low" {
          priority = 20
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources {
                cpu = 500
                device "gpu" { count = 1 }
              }
            }
          }
        }
  - submit:
      hcl: |
        job "plain" {
          priority = 10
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
              resources {
                cpu = 500
                device "gpu" { count = 2 }
              }
            }
          }
        }
  - observe: two-wanted
  - submit:
      hcl: |
        job "top" {
          priority = 85
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources {
                cpu = 500
                device "gpu" { count = 2 }
              }
            }
          }
        }
  - observe: two-more
