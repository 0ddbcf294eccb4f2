version: 1
about: The database moves to another region. Calls take four times as long, but nothing queues.
timeout: 1s
workers: 30
service: 12ms
phases:
  - {for: 20s, rate: 1500/s, network: 2ms}
  - {for: 50s, network: 45ms}
  - {for: 20s, network: 2ms}
