version: 1
about: Calls take 300 µs, so a queue builds within milliseconds.
timeout: 50ms
workers: 8
service: 300us
phases:
  - {for: 2s, rate: 15k/s}
  - {for: 4s, rate: 60k/s}
  - {for: 2s, rate: 15k/s}
