description: >-
  A drain waits while the allocation that an update replaced is not yet healthy. The last one then
  leaves on the new version.
config:
  health: manual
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
  - healthy: ["web.app[0]", "web.app[1]"]
  - ineligible: n1
  - add_node: {name: n2, cpu: 8000}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - drain: n1
  - observe: draining
  - healthy: web.app[0]
  - observe: first-healthy
  - healthy: web.app[1]
  - observe: done
