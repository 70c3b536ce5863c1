description: >-
  An even spread fills a new datacenter first, and replaces lost allocations in the one that lost
  them.
steps:
  - add_node: {name: n1, cpu: 2000}
  - add_node: {name: n2, cpu: 3000}
  - add_node: {name: n3, cpu: 8000, datacenter: dc2}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 4
            spread { attribute = "${node.datacenter}" }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: placed
  - add_node: {name: n4, cpu: 6000, datacenter: dc3}
  - scale: {job: web, group: app, count: 6}
  - observe: scaled
  - node_down: n1
  - observe: lost
