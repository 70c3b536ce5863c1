description: >-
  With stop_on_client_after a lost allocation is replaced only after that time and the kill
  timeout.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            disconnect { stop_on_client_after = "5s" }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n2, cpu: 8000}
  - node_down: n1
  - observe: lost
  - advance: 6s
  - observe: still-waiting
  - advance: 7s
  - observe: replaced
