description: >-
  When the highest index has failed for good, scaling down stops one of the live allocations, and
  scaling up fills that index again.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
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
  - fail: web.app[2]
  - scale: {job: web, group: app, count: 2}
  - observe: scaled
  - scale: {job: web, group: app, count: 3}
  - observe: scaled-back
