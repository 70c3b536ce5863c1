description: >-
  A partly finished sysbatch job has its count set to zero and back.
steps:
  - add_node: {name: n1}
  - add_node: {name: n2, cpu: 8000}
  - submit:
      hcl: |
        job "web" {
          type = "sysbatch"
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - complete: web.app[0]@n1
  - submit:
      hcl: |
        job "web" {
          type = "sysbatch"
          group "app" {
            count = 0
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: zero
  - submit:
      hcl: |
        job "web" {
          type = "sysbatch"
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: back
