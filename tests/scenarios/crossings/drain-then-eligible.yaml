description: >-
  An allocation drained from the only node is placed there again once the node is eligible.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - drain: n1
  - observe: drained
  - eligible: n1
  - observe: eligible
