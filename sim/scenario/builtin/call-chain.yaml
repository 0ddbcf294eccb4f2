version: 1
about: The third service in a chain loses most of its workers. Only the pages that need it should be shed, and at the entrance.
timeout: 3s
tiers: [{name: web, fleet: 3}, {name: cart, fleet: 2}, {name: stock}]
resources:
  - {name: cart cores, workers: 20}
  - {name: stock db, workers: 50}
routes:
  - {name: checkout, rate: 300/s, call: price cart}
  - {name: basket, rate: 200/s, call: list cart}
  - {name: list cart, tier: cart, resource: cart cores, service: 8ms}
  - name: price cart
    tier: cart
    steps:
      - {resource: cart cores, service: 20ms}
      - {call: count, times: 4, retries: 1}
  - {name: count, tier: stock, resource: stock db, service: 20ms}
phases:
  - {name: calm, for: 15s}
  - {name: stock loses workers, for: 45s, resources: {stock db: {workers: 12}}}
  - {name: calm, for: 10s, resources: {stock db: {workers: 50}}}
expect: [{wasted: 5%}, {route: basket, loss: 2%}]
