description: >-
  A failed sysbatch allocation does not run again, by force or by stopping and resubmitting the
  job.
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
  - fail: sweep.app[0]@n1
  - observe: failed
  - force_reschedule: sweep
  - observe: evaluated
  - complete: sweep.app[0]@n2
  - observe: ended
  - stop_job: sweep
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
  - observe: resubmitted
