description: >-
  An ineligible node keeps its system allocation until any new version stops it, even an in-place
  one. It gets a new one when eligible.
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
  - ineligible: n1
  - force_reschedule: agent
  - observe: kept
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
  - eligible: n1
  - observe: eligible
