# Run with: weir proxy --config weir.yaml
version: 1
listen: :8080
upstream: http://127.0.0.1:9000
trusted: [10.0.0.0/8] # the load balancers

gates:
  default:
    adaptive:
      target: {p99: 250ms}
  reports:
    adaptive:
      algorithm: {fixed: 4}
      queue: {max_wait: 2s}
  per_user:
    token_bucket: {rate: 600/min, burst: 20}
    key: header:Authorization
    mode: dry_run

routes:
  - path: /healthz
    exempt: true
  - path: /checkout
    methods: [POST]
    priority: critical
  - path: /reports
    gates: [reports]
  - path: /api
    gates: [per_user, default]
    tenant: header:X-Account
