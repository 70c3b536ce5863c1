description: >-
  An update that needs more room preempts for it. The victim returns when a later update gives the
  room back.
config:
  preemption: {service: true}
steps:
  - add_node: {name: n1, cpu: 2000}
  - submit:
      hcl: |
        job "low" {
          priority = 20
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 1000 }
            }
          }
        }
  - submit:
      hcl: |
        job "web" {
          priority = 80
          group "app" {
            count = 2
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
            count = 2
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 900 }
            }
          }
        }
  - observe: updated
  - submit:
      hcl: |
        job "web" {
          priority = 80
          group "app" {
            count = 2
            task "main" {
              driver = "docker"
              config { image = "app:3" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: shrunk
