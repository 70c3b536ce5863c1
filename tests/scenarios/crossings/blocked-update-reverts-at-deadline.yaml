description: >-
  A rolling update runs out of room halfway, and reverts at its deadline.
steps:
  - add_node: {name: n1, cpu: 1300}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update {
              auto_revert       = true
              min_healthy_time  = "1s"
              healthy_deadline  = "2s"
              progress_deadline = "8s"
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update {
              auto_revert       = true
              min_healthy_time  = "1s"
              healthy_deadline  = "2s"
              progress_deadline = "8s"
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 800 }
            }
          }
        }
  - observe: stuck
  - advance: 10s
  - observe: reverted
