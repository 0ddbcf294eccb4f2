version: 1
about: A process starts straight into 2.5 times its capacity, and never sees an idle call.
timeout: 2s
workers: 24
service: 30ms
phases:
  - {for: 60s, rate: 2000/s}
