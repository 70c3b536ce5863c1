description: >-
  A group with a failure is removed and then added again.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "api" {
            count = 1
            update { max_parallel = 0 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
          group "db" {
            count = 2
            update { max_parallel = 0 }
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
        }
  - fail: web.db[0]
  - submit:
      hcl: |
        job "web" {
          group "api" {
            count = 1
            update { max_parallel = 0 }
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
            count = 1
            update { max_parallel = 0 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
          group "db" {
            count = 2
            update { max_parallel = 0 }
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
        }
  - observe: back
