version: 1
about: Hits take 2 ms and misses 60 ms. The cache is flushed, and slowly warms.
timeout: 1.5s
workers: 24
rate: 2000/s
phases:
  - {for: 20s, service: [{share: 92%, mean: 2ms}, {share: 8%, mean: 60ms}]}
  - {for: 20s, service: [{share: 40%, mean: 2ms}, {share: 60%, mean: 60ms}]}
  - {for: 20s, service: [{share: 70%, mean: 2ms}, {share: 30%, mean: 60ms}]}
  - {for: 20s, service: [{share: 92%, mean: 2ms}, {share: 8%, mean: 60ms}]}
