description: >-
  A node goes down and returns twice under a system job and a service with a static port.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "logs" {
          type = "system"
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 1
            update { max_parallel = 0 }
            network {
              port "http" { static = 80 }
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - node_down: n1
  - observe: down
  - node_up: n1
  - observe: up
  - node_down: n1
  - node_up: n1
  - observe: again
