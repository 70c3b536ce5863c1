description: >-
  One group's unhealthy allocation halts the other group's rolling update too.
config: {health: manual}
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "api" {
            count = 2
            update { max_parallel = 1 }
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
          group "db" {
            count = 1
            update { max_parallel = 1 }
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
  - healthy: ["web.api[0]", "web.api[1]", "web.db[0]"]
  - submit:
      hcl: |
        job "web" {
          group "api" {
            count = 2
            update { max_parallel = 1 }
            reschedule {
              attempts  = 0
              unlimited = false
            }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
          group "db" {
            count = 1
            update { max_parallel = 1 }
            reschedule {
              attempts  = 0
              unlimited = false
            }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - unhealthy: web.db[0]
  - observe: failed
  - healthy: web.api[0]
  - observe: halted
  - submit:
      hcl: |
        job "web" {
          group "api" {
            count = 2
            update { max_parallel = 1 }
            reschedule {
              attempts  = 0
              unlimited = false
            }
            task "main" {
              driver = "docker"
              config { image = "app:3" }
              resources { cpu = 500 }
            }
          }
          group "db" {
            count = 1
            update { max_parallel = 1 }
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
  - observe: newer
