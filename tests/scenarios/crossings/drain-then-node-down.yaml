description: >-
  A draining node goes down with work on it, and returns.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 1
            update { max_parallel = 0 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - submit:
      hcl: |
        job "calc" {
          type = "batch"
          group "app" {
            count = 1
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n2, cpu: 8000}
  - pause: n1
  - drain: n1
  - observe: draining
  - node_down: n1
  - observe: down
  - resume: n1
  - node_up: n1
  - observe: back
