version: 1
about: Dear reports flood the database. Only they should be shed.
timeout: 4s

resources:        # what the routes share
  - {name: db, workers: 24}

routes:           # a step with no resource only takes time
  - {name: lookup, rate: 500/s, service: 400us}
  - {name: order, rate: 250/s, resource: db, service: 12ms}
  - {name: report, rate: 15/s, resource: db, service: 350ms}
  - {name: payment, rate: 40/s, service: 120ms}

phases:
  - {name: calm, for: 20s}
  - {name: reports flood, for: 50s, rates: {report: 180/s}}
  - {name: calm, for: 15s, rates: {report: 15/s}}
expect: [{loss: 12%}, {route: lookup, served: 99%}, {route: payment, served: 99%}]
