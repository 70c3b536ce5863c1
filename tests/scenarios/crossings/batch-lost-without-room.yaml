description: >-
  A lost batch allocation waits for its only node to return.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          type = "batch"
          group "app" {
            count = 2
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - complete: web.app[0]
  - node_down: n1
  - observe: lost
  - node_up: n1
  - observe: back
  - complete: web.app[1]
  - observe: done
