version: 1
about: 10,000 goroutines share a client. With backpressure they wait there, and the backend stays at its best.
# Waiting makes a call late, so judge this one by goodput and rejections, not by loss.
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
