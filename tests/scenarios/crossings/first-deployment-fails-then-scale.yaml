description: >-
  The first deployment fails, the node is lost, and the job is scaled.
config: {health: manual}
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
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
  - fail: web.app[0]
  - healthy: web.app[1]
  - add_node: {name: n2, cpu: 8000}
  - node_down: n1
  - observe: lost
  - scale: {job: web, group: app, count: 3}
  - observe: scaled
