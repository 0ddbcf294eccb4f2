version: 1
about: During an overload, 40% of calls start to fail at once. They must not pass for fast successes.
timeout: 1s
workers: 26
service: 30ms
phases:
  - {for: 15s, rate: 500/s}
  - {for: 15s, rate: 2600/s}
  - {for: 35s, error_share: 40%}
  - {for: 15s, rate: 500/s, error_share: 0}
