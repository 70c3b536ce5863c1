description: >-
  A first version that finds no node outlasts its progress deadline.
steps:
  - add_node: {name: n1, cpu: 100}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update {
              min_healthy_time  = "1s"
              healthy_deadline  = "2s"
              progress_deadline = "5s"
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - advance: 8s
  - observe: waiting
  - add_node: {name: n2, cpu: 8000}
  - observe: room
