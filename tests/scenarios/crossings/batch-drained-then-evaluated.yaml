description: >-
  A batch allocation is stopped at a drain's deadline, and the job is evaluated later.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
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
  - complete: web.app[0]
  - drain: {node: n1, deadline: 3s}
  - advance: 5s
  - observe: drained
  - force_reschedule: web
  - observe: evaluated
