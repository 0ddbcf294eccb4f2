version: 1
about: Half an hour at 1.4 times capacity. A baseline that creeps up lets the queue creep up too.
timeout: 3s
workers: 12
service: 80ms
phases:
  - {for: 1m, rate: 90/s}
  - {for: 30m, rate: 210/s}
