version: 1
about: Three quarters of the workers go for 40 s, under steady traffic.
timeout: 1.5s
workers: 64
service: 35ms
phases:
  - {for: 20s, rate: 1300/s}
  - {for: 40s, workers: 16}
  - {for: 20s, workers: 64}
