version: 1
about: Traffic jumps to three times capacity for 40 s, then falls back.

timeout: 1s     # callers give up after this, but their work still runs
workers: 32     # calls served at once; the others wait their turn
service: 20ms   # the mean, so capacity is 1,600/s; or {p50: 18ms, p99: 50ms}

gates:          # spelled as in the proxy's file
  - adaptive: {}  # for a latency target: {target: {p99: 100ms}}

phases:         # what a phase does not say carries over
  - {for: 20s, rate: 1000/s}
  - {for: 40s, rate: 4800/s}
  - {for: 20s, rate: 1000/s}

# With this line, weir sim fails unless the gates above achieve it:
# expect: {goodput: 95%, p99: 100ms, loss: 5%}
