version: 1
about: Sixteen servers, each with its own limiter, overload one database.
timeout: 1.5s
workers: 96
service: 50ms
fleet: 16
phases:
  - {for: 20s, rate: 1200/s}
  - {for: 50s, rate: 4500/s}
  - {for: 20s, rate: 1200/s}
