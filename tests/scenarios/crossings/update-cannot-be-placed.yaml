description: >-
  A destructive update that finds no room leaves the old allocation running. It is unplaced up to
  max_parallel, and goes on when room appears.
steps:
  - add_node: {name: n1, cpu: 2000}
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 500 }
            }
          }
        }
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 1200 }
            }
          }
        }
  - observe: one-fits
  - add_node: {name: n2, cpu: 1500}
  - observe: both-fit
  - submit:
      hcl: |
        job "web" {
          group "app" {
            count = 2
            update { max_parallel = 2 }
            task "main" {
              driver = "docker"
              config { image = "app:1" }
              resources { cpu = 3000 }
            }
          }
        }
  - observe: none-fits
