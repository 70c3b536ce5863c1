description: >-
  Removing a group stops its allocations, the failed one too, and drops what was unplaced.
  Restoring it starts afresh.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "api" {
            count = 2
            reschedule {
              attempts  = 0
              unlimited = false
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
          group "big" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 9000 }
            }
          }
        }
  - fail: web.api[0]
  - observe: before
  - submit:
      hcl: |
        job "web" {
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: removed
  - submit:
      hcl: |
        job "web" {
          group "api" {
            count = 2
            reschedule {
              attempts  = 0
              unlimited = false
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: restored
