description: >-
  A new constraint that the node fails makes the update destructive. The old allocations run on
  until a node matches.
steps:
  - add_node: {name: n1, meta: {tier: a}}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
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
            count = 2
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
  - observe: nowhere
  - add_node: {name: n2, meta: {tier: b}}
  - observe: moved
