description: >-
  An allocation fails, and another job takes its room. Its replacement is blocked, and is placed
  later with its history intact.
steps:
  - add_node: {name: n1, cpu: 1000, memory_mb: 2048}
  - submit:
      job:
        id: web
        groups:
          - name: app
            reschedule: {attempts: 3, interval: 1h, delay: 10s}
            tasks: [{name: server, cpu: 800, memory_mb: 256}]
  - fail: {allocations: "web.app[0]", exit_code: 137, message: out of memory}
  - submit:
      job:
        id: report
        type: batch
        groups:
          - name: build
            tasks: [{name: main, cpu: 600, memory_mb: 256}]
  - advance: 1m
  - observe: blocked
  - complete: report.build[0]
  - observe: replaced
