version: 1
about: A short surge, with callers who retry three times. Their retries keep the overload going.
timeout: 400ms
retries: 3
backoff: 150ms
workers: 20
service: 25ms
phases:
  - {for: 20s, rate: 560/s}
  - {for: 10s, rate: 1800/s}
  - {for: 40s, rate: 560/s}
