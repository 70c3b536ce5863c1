description: >-
  A batch allocation fails on a draining node.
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
  - add_node: {name: n2, cpu: 8000}
  - drain: n1
  - fail: web.app[0]
  - advance: 7s
  - observe: replaced
  - complete: web.app[1]
  - observe: drained
