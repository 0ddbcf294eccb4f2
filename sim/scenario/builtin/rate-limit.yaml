version: 1
about: A rate limit for each tenant stops a scraper, but only a concurrency limit copes when the service slows.
# Loss includes what the rate limit refuses while there is room, so look at the sources.
timeout: 1s
workers: 20
service: 20ms
gates:
  - {token_bucket: {rate: 100/s, burst: 50}, key: tenant}
  - adaptive: {}
sources:
  - {name: customers, share: 30%, tenant: customer, tenants: 12}
  - {name: scraper, share: 70%, tenant: scraper}
phases:
  - {for: 30s, rate: 2000/s}
  - {for: 40s, service: 50ms}
