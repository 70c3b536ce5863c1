description: >-
  A missed progress deadline reverts the job. The updated allocation is replaced, and the
  untouched one is updated in place.
config:
  health: manual
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update {
              auto_revert       = true
              min_healthy_time  = "1s"
              healthy_deadline  = "2s"
              progress_deadline = "12s"
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - healthy: ["web.app[0]", "web.app[1]"]
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update {
              auto_revert       = true
              min_healthy_time  = "1s"
              healthy_deadline  = "2s"
              progress_deadline = "12s"
            }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: stuck
  - advance: 13s
  - observe: reverted
  - healthy: ["web.app[0]", "web.app[1]"]
  - observe: done
