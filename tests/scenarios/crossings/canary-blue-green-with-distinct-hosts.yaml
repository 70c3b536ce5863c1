description: >-
  As many canaries as allocations need hosts of their own.
steps:
  - add_node: {name: n1}
  - add_node: {name: n2, cpu: 8000}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { canary = 2 }
            constraint {
              operator = "distinct_hosts"
              value    = "true"
            }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - add_node: {name: n3}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { canary = 2 }
            constraint {
              operator = "distinct_hosts"
              value    = "true"
            }
            task "main" {
              driver = "docker"
              config { image = "app:2" }
              resources { cpu = 500 }
            }
          }
        }
  - observe: short
  - add_node: {name: n4}
  - observe: placed
  - promote: web
  - observe: promoted
