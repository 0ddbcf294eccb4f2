version: 1
about: One tenant sends ten times the capacity. Twenty quiet ones should not notice.
timeout: 1s
workers: 25
service: 40ms
phases:
  - for: 15s
    rate: 300/s
    sources: {name: quiet, tenant: quiet, tenants: 20}
  - for: 40s
    rate: 6550/s
    sources:
      - {name: quiet, share: 300, tenant: quiet, tenants: 20}
      - {name: noisy, share: 6250, tenant: noisy}
