description: >-
  Any new version of a batch job runs complete and failed allocations again, with no predecessor.
  An unchanged submission does not.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "etl" {
          type = "batch"
          group "app" {
            count = 3
            reschedule {
              attempts  = 0
              unlimited = false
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
  - submit:
      hcl: |
        job "etl" {
          type = "batch"
          group "app" {
            count = 3
            reschedule {
              attempts  = 0
              unlimited = false
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: unchanged
  - submit:
      hcl: |
        job "etl" {
          type     = "batch"
          priority = 60
          group "app" {
            count = 3
            reschedule {
              attempts  = 0
              unlimited = false
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: in-place
  - complete: etl.app[0]
  - submit:
      hcl: |
        job "etl" {
          type     = "batch"
          priority = 60
          group "app" {
            count = 3
            reschedule {
              attempts  = 0
              unlimited = false
            }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: destructive
