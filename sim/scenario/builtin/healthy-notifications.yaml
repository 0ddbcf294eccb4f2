version: 1
about: Thousands of idle event streams open beside an API.
timeout: 15m
resources:
  - {name: db, workers: 12}
routes:
  - {name: note, rate: 250/s, resource: db, service: 15ms}
  - {name: events, rate: 1/s, service: {mean: 90s, sigma: 0.5}, stream: {events: 12, irregular: true}}
phases:
  - {name: calm, for: 30s}
  - {name: streams open, for: 90s, rates: {events: 50/s}}
expect: {loss: 3%}
