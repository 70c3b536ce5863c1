description: >-
  A drain moves the service, waits for the batch allocation, and stops the system one last. That
  one returns when the node is eligible.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "agent" {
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
        job "etl" {
          type = "batch"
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
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n2, cpu: 8000}
  - drain: n1
  - observe: batch-remains
  - complete: etl.app[0]
  - observe: drained
  - eligible: n1
  - observe: eligible
