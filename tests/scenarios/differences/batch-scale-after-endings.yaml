description: >-
  Scaling a batch job runs its ended allocations again, without the reschedule delay. Scaling down
  runs the indexes within the count, where Nomad keeps a live one above it.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "etl" {
          type = "batch"
          group "app" {
            count = 3
            reschedule {
              delay          = "20s"
              delay_function = "constant"
              attempts       = 1
              interval       = "1h"
              unlimited      = false
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - complete: etl.app[0]
  - fail: etl.app[1]
  - scale: {job: etl, group: app, count: 4}
  - observe: up
  - complete: ["etl.app[0]", "etl.app[1]"]
  - scale: {job: etl, group: app, count: 1}
  - observe: down
