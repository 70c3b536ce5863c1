description: >-
  Both nodes of a service are drained before a third joins.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { max_parallel = 0 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n2, cpu: 8000}
  - drain: n1
  - drain: n2
  - observe: stuck
  - add_node: {name: n3}
  - observe: moved
