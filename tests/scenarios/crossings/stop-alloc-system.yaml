description: >-
  A stopped system allocation is replaced only by the next evaluation.
steps:
  - add_node: {name: n1}
  - add_node: {name: n2, cpu: 8000}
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
  - stop_alloc: agent.app[0]@n1
  - observe: stopped
  - force_reschedule: agent
  - observe: evaluated
