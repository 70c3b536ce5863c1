description: >-
  A new and an old allocation are stopped by hand in a rolling update.
config: {health: manual}
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - healthy: ["web.app[0]", "web.app[1]", "web.app[2]"]
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - stop_alloc: web.app[0]
  - observe: new
  - stop_alloc: web.app[2]
  - observe: old
  - healthy: web.app[0]
  - observe: one
