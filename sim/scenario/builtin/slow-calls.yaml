version: 1
about: Calls take 4 s, as a language model's do, so there are few to learn from.
timeout: 45s
workers: 48
service: {mean: 4s, sigma: 0.6}
phases:
  - {for: 5m, rate: 7/s}
  - {for: 20m, rate: 30/s}
  - {for: 5m, rate: 7/s}
