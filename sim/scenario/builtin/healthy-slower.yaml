version: 1
about: A dependency with room becomes 25 times slower for a minute.
timeout: 10s
workers: 2000
service: 40ms
rate: 150/s
phases:
  - {name: quick, for: 30s}
  - {name: slow, for: 60s, service: 1s}
  - {name: quick, for: 15s, service: 40ms}
expect: {loss: 3%}
