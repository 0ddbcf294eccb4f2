version: 1
about: A short queue absorbs brief bursts, and sheds its stalest calls when an overload lasts.
timeout: 1s
workers: 16
service: 20ms
gates:
  - adaptive:
      queue: {max_wait: 200ms}
repeat: 3
phases:
  - {for: 10s, rate: 400/s, sources: {name: calm}}
  - {for: 100ms, rate: 2000/s, sources: {name: burst}}
  - {for: 5s, rate: 400/s, sources: {name: calm}}
  - {for: 15s, rate: 2000/s, sources: {name: overload}}
