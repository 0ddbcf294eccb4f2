version: 1
about: A database that six replicas share becomes four times slower. Routes that do not use it should not notice.
timeout: 3s
fleet: 6
resources:
  - {name: db, workers: 48}
routes:
  - {name: asset, rate: 300/s, service: 1ms}
  - {name: profile, rate: 400/s, resource: db, service: 10ms}
  - {name: search, rate: 120/s, resource: db, service: 90ms}
  - {name: export, rate: 20/s, resource: db, service: 250ms}
phases:
  - {name: calm, for: 20s}
  - {name: slow database, for: 60s, resources: {db: {slower: 4}}}
  - {name: calm, for: 15s, resources: {db: {slower: 1}}}
expect: [{loss: 35%}, {route: asset, served: 99%}]
