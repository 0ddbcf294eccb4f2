version: 1
about: Callers wait for each answer before they ask again, and their number grows tenfold.
timeout: 2s
workers: 20
service: 25ms
think: 200ms
phases:
  - {for: 20s, callers: 80}
  - {for: 40s, callers: 800}
  - {for: 20s, callers: 80}
