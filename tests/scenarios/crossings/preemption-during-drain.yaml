description: >-
  A drained allocation preempts on the other node, and its victim takes the drained node once that
  is eligible.
config:
  preemption: {service: true}
steps:
  - add_node: {name: n1, cpu: 1000}
  - submit:
      hcl: |
        job "web" {
          priority = 80
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 1000 }
            }
          }
        }
  - add_node: {name: n2, cpu: 1200}
  - submit:
      hcl: |
        job "low" {
          priority = 20
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 1000 }
            }
          }
        }
  - drain: n1
  - observe: drained
  - eligible: n1
  - observe: eligible
