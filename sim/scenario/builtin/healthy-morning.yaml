version: 1
about: After a night of health checks, calls of 8 s begin, on a backend with room.
timeout: 2m
workers: 500
phases:
  - {name: night, for: 20m, rate: 6/min, service: 1ms}
  - {name: day, for: 40m, rate: 2/s, service: [{mean: 1ms, share: 5%}, {mean: 8s, share: 95%}]}
expect: {loss: 3%}
