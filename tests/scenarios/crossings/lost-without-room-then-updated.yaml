description: >-
  Lost allocations are blocked when the job changes and shrinks.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - node_down: n1
  - observe: lost
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: updated
  - add_node: {name: n2, cpu: 8000}
  - observe: placed
