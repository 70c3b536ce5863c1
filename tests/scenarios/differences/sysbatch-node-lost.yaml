description: >-
  A sysbatch allocation on a down node is lost only at the next evaluation, and does not run again
  when the node returns.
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
  - node_down: n1
  - observe: down
  - force_reschedule: sweep
  - observe: lost
  - node_up: n1
  - observe: returned
  - force_reschedule: sweep
  - observe: evaluated
