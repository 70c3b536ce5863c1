description: >-
  A changed affinity moves nothing, but steers later placements.
steps:
  - add_node: {name: n1, meta: {rack: a}}
  - add_node: {name: n2, cpu: 8000, meta: {rack: b}}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 1
            update { max_parallel = 0 }
            reschedule {
              delay          = "5s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
            }
            affinity {
              attribute = "${meta.rack}"
              value     = "a"
              weight    = 100
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 1
            update { max_parallel = 0 }
            reschedule {
              delay          = "5s"
              delay_function = "constant"
              attempts       = 0
              unlimited      = true
            }
            affinity {
              attribute = "${meta.rack}"
              value     = "b"
              weight    = 100
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: changed
  - fail: web.app[0]
  - advance: 7s
  - observe: replaced
  - fail: web.app[0]
  - advance: 7s
  - observe: again
  - scale: {job: web, group: app, count: 2}
  - observe: scaled
