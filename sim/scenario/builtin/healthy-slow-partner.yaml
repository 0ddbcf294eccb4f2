version: 1
about: A third party becomes 15 times slower, and has room. Its calls fill most of the slots and hurt nobody.
timeout: 8s
resources:
  - {name: db, workers: 24}
  - {name: partner}                       # with no workers, it never fills
routes:
  - {name: order, rate: 300/s, resource: db, service: 12ms}
  - {name: payment, rate: 80/s, steps: [{resource: db, service: 5ms}, {resource: partner, service: 100ms}]}
phases:
  - {name: calm, for: 20s}
  - {name: slow partner, for: 50s, resources: {partner: {slower: 15}}}
  - {name: calm, for: 15s, resources: {partner: {slower: 1}}}
expect: {loss: 3%}
