description: >-
  A system allocation fails, and its node is drained and made eligible.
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
  - drain: n1
  - observe: drained
  - eligible: n1
  - observe: back
