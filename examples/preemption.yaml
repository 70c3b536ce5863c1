description: >-
  A gang in the research queue is preempted once and retried as a unit. A node's shutdown then
  takes its last retry, and a second preemption ends it.
config:
  preemption: {batch: true}
  preemption_retry: {enabled: true, max_retries: 2}
  gang_patience: 5m
  queues:
    research: {weight: 2, max_cpu: 4000}
steps:
  - add_node: {name: a1, cpu: 1000, meta: {rack: a}}
  - add_node: {name: a2, cpu: 1000, meta: {rack: a}}
  - submit:
      job:
        id: train
        type: batch
        queue: research
        gang: {uniform_label: rack}
        groups: [{name: worker, count: 2, tasks: [{name: main, cpu: 1000}]}]
  - submit:
      job: &urgent
        id: urgent
        type: batch
        priority: 90
        groups: [{name: main, tasks: [{name: main, cpu: 1000}]}]
  - observe: preempted
  - complete: urgent.main[0]
  - fail: {allocations: "train.worker[0]", reason: node_shutdown}
  - observe: last-run
  - submit:
      job: {<<: *urgent, id: urgent-again}
  - observe: ended
