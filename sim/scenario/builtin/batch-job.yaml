version: 1
about: 10,000 goroutines share a client. With backpressure they wait there, which counts as loss, so read goodput.
timeout: 1m
backoff: 2s
workers: 16
service: 10ms
sharing: true
contention: 0.02
gates:
  - adaptive:
      queue: {backpressure: true}
phases:
  - {for: 1m, callers: 10_000}
