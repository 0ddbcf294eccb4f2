version: 1
about: At three times capacity, a fifth of the calls are critical. They should all be served.
timeout: 1s
workers: 30
service: 20ms
sources:
  - {name: checkout, share: 20%, priority: critical}
  - {name: browse, share: 50%}
  - {name: prefetch, share: 30%, priority: sheddable}
phases:
  - {for: 15s, rate: 900/s}
  - {for: 45s, rate: 4500/s}
