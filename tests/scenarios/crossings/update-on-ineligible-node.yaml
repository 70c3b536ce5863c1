description: >-
  A service on an ineligible node is changed in place and then destructively.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - ineligible: n1
  - submit:
      hcl: |
        job "web" {
          priority = 60
          group "app" {
            count = 2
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
        job "web" {
          priority = 60
          group "app" {
            count = 2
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
