description: >-
  A group shrinks and grows while its slow node still holds the static port.
steps:
  - add_node: {name: n1}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 1
            update { max_parallel = 0 }
            network {
              port "http" { static = 80 }
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - pause: n1
  - scale: {job: web, group: app, count: 0}
  - scale: {job: web, group: app, count: 1}
  - observe: held
  - resume: n1
  - observe: freed
