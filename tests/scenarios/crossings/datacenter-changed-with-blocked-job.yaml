description: >-
  A job moves to a datacenter that has no node yet.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          datacenters = ["dc1"]
          group "app" {
            count = 2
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
          datacenters = ["dc2"]
          group "app" {
            count = 2
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: stuck
  - add_node: {name: n2, datacenter: dc2}
  - observe: moved
