version: 1
about: A healthy service needs 900 calls in flight from its first second. Nothing should be shed.
timeout: 3s
workers: 1500
service: 150ms
phases:
  - {for: 30s, rate: 6k/s}
