description: >-
  A batch job is scaled while its evicted allocation waits for room.
config: {preemption: {service: true, batch: true}}
steps:
  - add_node: {name: n1, cpu: 1000}
  - submit:
      hcl: |
        job "web" {
          type = "batch"
          priority = 20
          group "app" {
            count = 1
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 800 }
            }
          }
        }
  - submit:
      hcl: |
        job "vip" {
          priority = 80
          group "app" {
            count = 1
            update { max_parallel = 0 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 800 }
            }
          }
        }
  - scale: {job: web, group: app, count: 2}
  - observe: scaled
  - stop_job: vip
  - observe: room
