description: >-
  distinct_property holds through an update, a lost node and a scale. Stopped and lost allocations
  free their value, and a node without the attribute is never used.
steps:
  - add_node: {name: n1, cpu: 2000, meta: {rack: a}}
  - add_node: {name: n0}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            constraint {
              operator  = "distinct_property"
              attribute = "${meta.rack}"
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: one-rack
  - add_node: {name: n2, meta: {rack: b}}
  - add_node: {name: n3, cpu: 8000, meta: {rack: a}}
  - observe: two-racks
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            constraint {
              operator  = "distinct_property"
              attribute = "${meta.rack}"
            }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: updated
  - node_down: n1
  - observe: lost
  - scale: {job: web, group: app, count: 3}
  - observe: no-third-rack
