description: >-
  Room for one appears while three jobs are blocked.
steps:
  - add_node: {name: n1, cpu: 600}
  - submit:
      hcl: |
        job "first" {
          group "app" {
            count = 1
            update { max_parallel = 0 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - submit:
      hcl: |
        job "low" {
          priority = 30
          group "app" {
            count = 1
            update { max_parallel = 0 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - submit:
      hcl: |
        job "high" {
          priority = 70
          group "app" {
            count = 1
            update { max_parallel = 0 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - submit:
      hcl: |
        job "mid" {
          group "app" {
            count = 1
            update { max_parallel = 0 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - stop_job: first
  - observe: one
  - stop_job: high
  - observe: two
