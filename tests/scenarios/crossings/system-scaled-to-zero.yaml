description: >-
  A system job is scaled to zero and back.
steps:
  - add_node: {name: n1}
  - add_node: {name: n2, cpu: 8000}
  - submit:
      hcl: |
        job "web" {
          type = "system"
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - scale: {job: web, group: app, count: 0}
  - observe: zero
  - scale: {job: web, group: app, count: 1}
  - observe: back
