description: >-
  A nightly batch job fails although none of its runs crashed. docs/investigation.md finds out why.
config:
  preemption: {service: true}
  retire_after: 1h
steps:
  - add_node: {name: big1, cpu: 4000, memory_mb: 16384}
  - add_node: {name: big2, cpu: 4000, memory_mb: 16384}
  - add_node: {name: small, cpu: 4000, memory_mb: 2048}
  - submit:
      job:
        id: api
        priority: 80
        groups:
          - name: app
            tasks: [{name: server, cpu: 3000, memory_mb: 4096}]
  - advance: 1h
  - submit:
      job:
        id: nightly
        type: batch
        priority: 30
        preemption_retry: {max_retries: 1}
        groups:
          - name: etl
            tasks: [{name: main, cpu: 2000, memory_mb: 8192}]
  - advance: 20m
  - node_down: big1
  - advance: 10m
  - node_up: big1
  - advance: 25m
  - drain: big2
  - advance: 6h
