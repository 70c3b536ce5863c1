description: >-
  A system allocation that fails or completes is replaced when another node joins, and its
  replacement names it.
steps:
  - add_node: {name: n1}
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
  - fail: agent.app[0]
  - observe: failed
  - add_node: {name: n2, cpu: 8000}
  - observe: node-joined
  - complete: agent.app[0]@n2
  - observe: completed
  - add_node: {name: n3, cpu: 6000}
  - observe: another-joined
