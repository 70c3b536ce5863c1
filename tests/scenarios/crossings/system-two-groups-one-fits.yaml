description: >-
  Only one group of a system job fits the small node, and a group is then removed.
steps:
  - add_node: {name: n1, cpu: 1000}
  - add_node: {name: n2, cpu: 8000}
  - submit:
      hcl: |
        job "web" {
          type = "system"
          group "a" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
          group "b" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 1500 }
            }
          }
        }
  - observe: partly
  - submit:
      hcl: |
        job "web" {
          type = "system"
          group "b" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 1500 }
            }
          }
        }
  - observe: removed
