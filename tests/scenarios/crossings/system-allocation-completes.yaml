description: >-
  A system allocation exits by itself, and a node joins.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          type = "system"
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - complete: web.app[0]
  - observe: exited
  - add_node: {name: n2, cpu: 8000}
  - observe: joined
