description: >-
  A drain's deadline stops a service that has no room, a batch job and a system job.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { max_parallel = 0 }
            migrate { max_parallel = 2 }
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
  - drain: {node: n1, deadline: 6s}
  - observe: draining
  - advance: 7s
  - observe: drained
  - eligible: n1
  - observe: back
