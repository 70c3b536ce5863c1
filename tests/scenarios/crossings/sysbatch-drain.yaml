description: >-
  A sysbatch allocation runs until the drain's deadline, and does not run again when the node is
  eligible.
steps:
  - add_node: {name: n1}
  - add_node: {name: n2, cpu: 8000}
  - submit:
      hcl: |
        job "sweep" {
          type = "sysbatch"
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - drain: {node: n1, deadline: 6s}
  - observe: draining
  - advance: 7s
  - observe: deadline
  - eligible: n1
  - observe: eligible
  - force_reschedule: sweep
  - observe: evaluated
