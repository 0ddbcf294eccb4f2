version: 1
about: The database fills, and then the cores too. Each should be held apart.
timeout: 3s
resources:
  - {name: db, workers: 20}
  - {name: cores, workers: 16, sharing: true}
routes:
  - {name: account, rate: 300/s, resource: db, service: 8ms}
  - {name: statement, rate: 20/s, resource: db, service: 200ms}
  - {name: avatar, rate: 200/s, resource: cores, service: 5ms}
  - {name: render, rate: 40/s, resource: cores, service: 100ms}
phases:
  - {name: calm, for: 15s}
  - {name: statements flood, for: 25s, rates: {statement: 240/s}}
  - {name: both flood, for: 25s, rates: {render: 400/s}}
  - {name: renders flood, for: 25s, rates: {statement: 20/s}}
expect: {loss: 30%}
