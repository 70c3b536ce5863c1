description: >-
  A batch allocation runs until the drain's deadline and then stops. The job is dead until a later
  evaluation places it again.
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
  - add_node: {name: n2, cpu: 8000}
  - drain: {node: n1, deadline: 8s}
  - complete: etl.app[0]
  - observe: draining
  - advance: 11s
  - observe: deadline
  - advance: 6s
  - observe: later
  - force_reschedule: etl
  - observe: evaluated
