version: 1
about: The P99 must stay under 80 ms through a surge, and then a loss of workers.
timeout: 2s
workers: 40
service: 30ms
gates:
  - adaptive:
      target: {p99: 80ms}
phases:
  - {for: 20s, rate: 800/s}
  - {for: 40s, rate: 2800/s}
  - {for: 40s, workers: 20}
