description: >-
  A system job with max_parallel = 0 is still updated one node for each evaluation.
steps:
  - add_node: {name: n1}
  - add_node: {name: n2, cpu: 8000}
  - submit:
      hcl: |
        job "agent" {
          type = "system"
          group "app" {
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
        job "agent" {
          type = "system"
          group "app" {
            update { max_parallel = 0 }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: updated
  - force_reschedule: agent
  - observe: evaluated
