version: 1
about: A third of the calls get a quick 503, then hang, then have callers who will not wait. Load causes none of it.
timeout: 1.5s
workers: 100
service: 25ms
rate: 500/s
phases:
  - {name: calm, for: 15s}
  - {name: quick 503s, for: 30s, error_share: 33%, error_kind: pushback}
  - {name: hangs, for: 30s, error_kind: hang}
  - {name: impatient callers, for: 30s, error_kind: impatient}
  - {name: calm, for: 10s, error_share: 0}
expect: {loss: 3%}
