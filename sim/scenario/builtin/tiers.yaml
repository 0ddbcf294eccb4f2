version: 1
about: An overloaded web tier is scaled up fourfold, which moves the overload to its database.
timeout: 1s
tiers:
  - name: web
    workers: 12
    service: 15ms     # 800/s
    gates: [adaptive: {}]
  - name: db
    workers: 10
    service: 8ms      # 1,250/s
    network: 1ms
    gates: [adaptive: {}]
phases:
  - {name: calm, for: 15s, rate: 450/s}
  - {name: overload, for: 25s, rate: 2200/s}
  - {name: web scaled up, for: 30s, tiers: {web: {workers: 48}}}
