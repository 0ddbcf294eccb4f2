version: 1
about: A server refuses most of a flood. Its client drops the excess itself, and resumes afterwards.
timeout: 1s
tiers:
  - name: client      # has no workers, only gates
    gates: [client_backoff: {}]
  - name: server
    workers: 15
    service: 25ms     # 600/s
phases:
  - {for: 15s, rate: 350/s, sources: {name: before}}
  - {for: 40s, rate: 5k/s, sources: {name: flood}}
  - {for: 15s, rate: 350/s, sources: {name: after}}
