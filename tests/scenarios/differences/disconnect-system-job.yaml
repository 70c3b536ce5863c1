description: >-
  A system allocation is unknown while its node is disconnected, and carries on if it returns in
  time. Past lost_after it stays unknown, and is stopped and replaced on return.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "agent" {
          type = "system"
          group "app" {
            disconnect { lost_after = "8s" }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n2, cpu: 8000}
  - node_down: n1
  - observe: unknown
  - node_up: n1
  - observe: returned
  - node_down: n2
  - advance: 11s
  - observe: expired
  - node_up: n2
  - observe: back
