description: >-
  A blocked job's priority is raised far enough to evict.
config: {preemption: {service: true, batch: true}}
steps:
  - add_node: {name: n1, cpu: 600}
  - submit:
      hcl: |
        job "first" {
          group "app" {
            count = 1
            update { max_parallel = 0 }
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
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: blocked
  - submit:
      hcl: |
        job "web" {
          priority = 70
          group "app" {
            count = 1
            update { max_parallel = 0 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: raised
