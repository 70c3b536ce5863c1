description: >-
  A changed constraint stops a system job where it no longer holds. A node that matches again gets
  an allocation that names its last one.
steps:
  - add_node: {name: n1, meta: {tier: a}}
  - add_node: {name: n2, cpu: 8000, meta: {tier: b}}
  - submit:
      hcl: |
        job "agent" {
          type = "system"
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - submit:
      hcl: |
        job "agent" {
          type = "system"
          group "app" {
            constraint {
              attribute = "${meta.tier}"
              value     = "a"
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: narrowed
  - submit:
      hcl: |
        job "agent" {
          type = "system"
          group "app" {
            constraint {
              attribute = "${meta.tier}"
              value     = "b"
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: moved
  - submit:
      hcl: |
        job "agent" {
          type = "system"
          group "app" {
            constraint {
              attribute = "${meta.tier}"
              value     = "a"
            }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: moved-with-update
