description: >-
  With no deployment, the next evaluation of a system job updates the next node without waiting
  for health.
config:
  health: manual
steps:
  - add_node: {name: n1}
  - add_node: {name: n2, cpu: 8000}
  - submit:
      hcl: |
        job "agent" {
          type = "system"
          group "app" {
            update { max_parallel = 1 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - healthy: ["agent.app[0]@n1", "agent.app[0]@n2"]
  - submit:
      hcl: |
        job "agent" {
          type = "system"
          group "app" {
            update { max_parallel = 1 }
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
