version: 1
about: Traffic climbs steadily to twice capacity and back, so latency never jumps.
timeout: 2s
workers: 36
service: 40ms
phases:
  - {for: 2m, rate: 300/s, ramp_to: 1800/s}
  - {for: 1m, ramp_to: 300/s}
