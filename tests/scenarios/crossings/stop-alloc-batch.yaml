description: >-
  A stopped batch allocation is replaced at once, only once, and uses no attempt.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "etl" {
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
  - stop_alloc: etl.app[0]
  - observe: stopped
  - advance: 7s
  - observe: later
  - force_reschedule: etl
  - observe: evaluated
