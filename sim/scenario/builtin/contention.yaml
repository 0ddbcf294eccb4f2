version: 1
about: Calls share 12 cores and fight over locks, so admitting more finishes fewer.
timeout: 1s
workers: 12
service: 8ms
sharing: true
contention: 0.12
phases:
  - {for: 15s, rate: 800/s}
  - {for: 40s, rate: 3k/s}
  - {for: 15s, rate: 800/s}
