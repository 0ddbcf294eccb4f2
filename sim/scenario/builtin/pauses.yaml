version: 1
about: A healthy service freezes for 250 ms every 12 s, as in garbage collection.
timeout: 1s
workers: 40
service: 15ms
rate: 1400/s
repeat: 6
phases:
  - {for: 11750ms}
  - {for: 250ms, stalled: true}
