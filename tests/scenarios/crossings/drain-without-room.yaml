description: >-
  A drain with nowhere to go stops one allocation and waits. Each replacement that finds room lets
  one more stop.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 3
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - drain: n1
  - observe: stuck
  - add_node: {name: n2, cpu: 500}
  - observe: room-for-one
  - add_node: {name: n3, cpu: 8000}
  - observe: room-for-all
