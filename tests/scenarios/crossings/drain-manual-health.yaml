description: >-
  A drain moves one allocation and waits for its health. The deadline moves all the rest.
config:
  health: manual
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
  - healthy: ["web.app[0]", "web.app[1]", "web.app[2]"]
  - add_node: {name: n2, cpu: 8000}
  - drain: {node: n1, deadline: 12s}
  - observe: first
  - advance: 13s
  - observe: deadline
