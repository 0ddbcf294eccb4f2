version: 1
about: Streamed answers share 24 slots. Under overload none waits, and every token comes later.
timeout: 1m
resources:
  - {name: gpu, workers: 24, sharing: true}
routes:
  - {name: chat, rate: 2/s, resource: gpu, service: {mean: 5.7s, sigma: 0.6}, stream: {lead: 300ms, gap: 60ms}}
  - {name: models, rate: 3/s, service: 2ms}
phases:
  - {name: calm, for: 2m}
  - {name: overload, for: 10m, rates: {chat: 10/s}}
  - {name: calm, for: 1m, rates: {chat: 2/s}}
expect: [{route: chat, loss: 12%, first_event: 900ms}, {route: models, served: 99%}]
