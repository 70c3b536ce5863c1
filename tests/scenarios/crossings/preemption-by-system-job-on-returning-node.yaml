description: >-
  A system job evicts on each node, and a lower system job gets room back when it shrinks.
steps:
  - add_node: {name: n1, cpu: 1000}
  - submit:
      hcl: |
        job "web" {
          type = "system"
          priority = 20
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 600 }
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
              resources { cpu = 600 }
            }
          }
        }
  - observe: evicted
  - submit:
      hcl: |
        job "vip" {
          type = "system"
          priority = 80
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 300 }
            }
          }
        }
  - observe: shrunk
