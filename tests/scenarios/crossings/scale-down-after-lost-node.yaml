description: >-
  Scaling down cancels the blocked replacement of a lost allocation and keeps the higher indexes.
  Scaling up takes the lowest free index.
steps:
  - add_node: {name: n1, cpu: 500}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n2, cpu: 1000}
  - scale: {job: web, group: app, count: 3}
  - node_down: n1
  - observe: blocked
  - scale: {job: web, group: app, count: 2}
  - observe: scaled
  - add_node: {name: n3}
  - scale: {job: web, group: app, count: 3}
  - observe: scaled-back
