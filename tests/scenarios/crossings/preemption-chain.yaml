description: >-
  The victim of an eviction evicts a still lower job on another node.
config: {preemption: {service: true, batch: true}}
steps:
  - add_node: {name: n1, cpu: 1000}
  - submit:
      hcl: |
        job "web" {
          priority = 50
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
  - add_node: {name: n2, cpu: 1000}
  - submit:
      hcl: |
        job "low" {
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
            constraint {
              attribute = "${node.unique.name}"
              value     = "n1"
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 800 }
            }
          }
        }
  - observe: chain
  - stop_job: vip
  - observe: after
