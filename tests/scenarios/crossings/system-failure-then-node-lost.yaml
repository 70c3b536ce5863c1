description: >-
  A system allocation fails, and its node goes down and returns.
steps:
  - add_node: {name: n1}
  - add_node: {name: n2, cpu: 8000}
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
  - fail: web.app[0]@n1
  - node_down: n1
  - observe: down
  - node_up: n1
  - observe: back
