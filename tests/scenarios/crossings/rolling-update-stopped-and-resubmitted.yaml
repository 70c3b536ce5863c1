description: >-
  A job is stopped in a rolling update while its node is slow, and submitted again.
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
  - pause: n1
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
  - stop_job: web
  - observe: stopped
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
  - observe: again
  - resume: n1
  - observe: resumed
