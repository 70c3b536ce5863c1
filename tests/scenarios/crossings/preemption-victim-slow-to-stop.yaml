description: >-
  A victim's node is slow, and the newcomer is stopped meanwhile.
config: {preemption: {service: true, batch: true}}
steps:
  - add_node: {name: n1, cpu: 1000}
  - submit:
      hcl: |
        job "web" {
          priority = 20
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
  - pause: n1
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
  - observe: evicting
  - stop_job: vip
  - observe: stopped
  - resume: n1
  - observe: back
