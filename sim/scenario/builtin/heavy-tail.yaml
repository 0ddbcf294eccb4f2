version: 1
about: A healthy service whose P99 is 30 times its median. Slow calls are not a queue.
timeout: 30s
workers: 120
service: {p50: 15ms, p99: 450ms}
phases:
  - {for: 90s, rate: 1600/s}
