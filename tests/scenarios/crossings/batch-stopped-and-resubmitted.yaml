description: >-
  A batch job with a finished and a running allocation is stopped and submitted again.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          type = "batch"
          group "app" {
            count = 2
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - complete: web.app[0]
  - stop_job: web
  - observe: stopped
  - submit:
      hcl: |
        job "web" {
          type = "batch"
          group "app" {
            count = 2
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: again
