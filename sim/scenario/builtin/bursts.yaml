version: 1
about: Quiet spells alternate with bursts 25 times as busy, which the service can take.
timeout: 2s
workers: 250
service: 45ms
repeat: 8
phases:
  - {for: 9s, rate: 160/s}
  - {for: 2s, rate: 4k/s}
