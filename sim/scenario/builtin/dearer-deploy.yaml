version: 1
about: A release makes every call 2.5 times as dear, until it is rolled back.
timeout: 1s
workers: 28
service: 16ms
phases:
  - {for: 20s, rate: 1200/s}
  - {for: 50s, service: 40ms}
  - {for: 20s, service: 16ms}
