description: >-
  An in-place update does not run a complete sysbatch allocation again. A destructive one stops
  and replaces it, on every node at once.
steps:
  - add_node: {name: n1}
  - add_node: {name: n2, cpu: 8000}
  - submit:
      hcl: |
        job "sweep" {
          type = "sysbatch"
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - complete: sweep.app[0]@n1
  - submit:
      hcl: |
        job "sweep" {
          type     = "sysbatch"
          priority = 60
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: in-place
  - submit:
      hcl: |
        job "sweep" {
          type     = "sysbatch"
          priority = 60
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: destructive
