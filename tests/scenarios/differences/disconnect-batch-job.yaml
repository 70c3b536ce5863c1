description: >-
  An unknown batch allocation is not replaced after the reschedule delay, and carries on when its
  node returns.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "etl" {
          type = "batch"
          group "app" {
            disconnect { lost_after = "1h" }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n2, cpu: 8000}
  - node_down: n1
  - observe: unknown
  - advance: 9s
  - observe: later
  - node_up: n1
  - observe: returned
