version: 1
about: Each page needs six calls at once to a full store. Refusing calls at random would spoil nearly every page.
timeout: 2s
tiers: [{name: web}, {name: store}]
resources:
  - {name: db, workers: 45}
routes:
  - name: page
    rate: 150/s                           # the store can serve 300 pages a second
    steps:
      - {service: 3ms}
      - {call: row, times: 6, at_once: true}
  - {name: help, rate: 50/s, service: 3ms}
  - {name: row, tier: store, resource: db, service: 25ms}
phases:
  - {name: calm, for: 15s}
  - {name: overload, for: 45s, rates: {page: 700/s}}
  - {name: calm, for: 10s, rates: {page: 150/s}}
expect: [{route: page, loss: 6%, wasted: 5%}, {route: help, served: 99%}]
