version: 1
about: The share of slow calls swings, service times drift, and calls come in bursts.
timeout: 10s
workers: 600
rate: 300/s
drift: [{sigma: 0.2, lasts: 2s}, {sigma: 0.2, lasts: 30s}]
bursts: {sigma: 0.4, lasts: 1s}
repeat: 4
phases:
  - {name: mostly quick, for: 12s, service: [{mean: 10ms, share: 95%}, {mean: 350ms, share: 5%}]}
  - {name: mostly slow, for: 12s, service: [{mean: 10ms, share: 35%}, {mean: 350ms, share: 65%}]}
