version: 1
about: A quarter of the calls become long polls of 25 s.
timeout: 1m
workers: 5000
rate: 80/s
phases:
  - {name: before, for: 1m, service: 30ms}
  - {name: long polls, for: 5m, service: [{mean: 30ms, share: 75%}, {mean: 25s, sigma: 0, share: 25%}]}
expect: {loss: 3%}
