description: >-
  With no deployment to drive it, a system job's destructive update reaches max_parallel nodes for
  each evaluation. An in-place update is not limited.
steps:
  - add_node: {name: n1}
  - add_node: {name: n2, cpu: 8000}
  - add_node: {name: n3, cpu: 6000}
  - submit:
      hcl: |
        job "agent" {
          type = "system"
          group "app" {
            update { max_parallel = 2 }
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
          type     = "system"
          priority = 60
          group "app" {
            update { max_parallel = 2 }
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
        job "agent" {
          type     = "system"
          priority = 60
          group "app" {
            update { max_parallel = 2 }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: two-of-three
  - force_reschedule: agent
  - observe: evaluated
