description: >-
  Adding distinct_hosts moves the lowest of two allocations on a node, and then updates the other
  in place.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n2, cpu: 8000}
  - add_node: {name: n3, cpu: 6000}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            constraint { distinct_hosts = true }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: updated
