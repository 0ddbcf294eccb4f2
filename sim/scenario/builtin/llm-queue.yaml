version: 1
about: Streamed answers wait for one of 16 slots, at 2.5 times capacity.
timeout: 1m
resources:
  - {name: gpu, workers: 16}
routes:
  - name: chat
    rate: 2/s
    resource: gpu
    service: {mean: 3.8s, sigma: 0.6}     # with the lead, capacity is 4/s
    stream: {lead: 200ms, gap: 40ms}      # reads the prompt, then sends a token every 40 ms
  - {name: models, rate: 3/s, service: 2ms}
phases:
  - {name: calm, for: 2m}
  - {name: overload, for: 10m, rates: {chat: 10/s}}
  - {name: calm, for: 1m, rates: {chat: 2/s}}
expect: [{route: chat, loss: 12%, first_event: 700ms}, {route: models, served: 99%}]
