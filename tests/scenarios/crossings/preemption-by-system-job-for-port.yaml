description: >-
  A system job evicts a service from its static port, and the service moves to a new node that the
  system job avoids.
steps:
  - add_node: {name: n1, node_class: edge}
  - submit:
      hcl: |
        job "web" {
          priority = 20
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
  - submit:
      hcl: |
        job "proxy" {
          type = "system"
          priority = 80
          group "app" {
            network {
              port "http" { static = 80 }
            }
            constraint {
              attribute = "${node.class}"
              value     = "edge"
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: evicted
  - add_node: {name: n2, cpu: 8000}
  - observe: moved
  - stop_job: proxy
  - observe: stopped
