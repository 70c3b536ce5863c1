description: >-
  An in-place update of a system job reaches every node. With no deployment to drive it, a
  destructive one reaches one node for each evaluation, however long it waits.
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
  - submit:
      hcl: |
        job "agent" {
          type     = "system"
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
        job "agent" {
          type     = "system"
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
  - advance: 35s
  - observe: later
  - force_reschedule: agent
  - observe: evaluated
