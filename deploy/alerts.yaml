# Prometheus alert rules for weir. docs/tuning.md says what to do about each.
groups:
  - name: weir
    rules:
      # Refusals for lack of capacity. A caller that is over its own rate is no incident.
      - record: job_gate_priority:weir_shed:rate5m
        expr: sum by (job, gate, priority) (rate(weir_rejected_total{reason=~"at_limit|queue_full|stale|deadline|backoff"}[5m]))
      - record: job_gate:weir_offered:rate5m
        expr: sum by (job, gate) (rate(weir_admitted_total[5m])) + sum by (job, gate) (rate(weir_rejected_total[5m]))

      - alert: WeirShedding
        expr: sum by (job, gate) (job_gate_priority:weir_shed:rate5m{priority!="sheddable"}) / job_gate:weir_offered:rate5m > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gate }} sheds {{ $value | humanizePercentage }} of its calls"

      - alert: WeirSheddingCriticalCalls
        expr: sum by (job, gate) (job_gate_priority:weir_shed:rate5m{priority="critical"}) > 0.1
        for: 6m # longer than the rate's range, so that one burst pages nobody
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.gate }} sheds critical calls"

      # A small route can lose most of its calls without moving its gate's share.
      - alert: WeirRouteShedding
        expr: |
          sum by (job, gate, route) (rate(weir_route_rejected_total[5m]) unless ignoring (route, mode) weir_mode{mode="enforce"} == 0)
            / sum by (job, gate, route) (rate(weir_route_admitted_total[5m]) + rate(weir_route_rejected_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gate }} sheds {{ $value | humanizePercentage }} of {{ $labels.route }}"
          description: "The log and GET /gates/{{ $labels.gate }} say why."

      - alert: WeirRouteTroubled
        expr: count by (job, gate, route) (weir_route_state == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.route }} is slow or failing, and shedding would not help"
          description: "The log and GET /gates/{{ $labels.gate }} give the evidence."

      - alert: WeirStreamsSlow
        expr: avg by (job, gate, route) (weir_route_latency_seconds / weir_route_baseline_seconds and weir_route_streams > 0 and weir_route_latency_seconds > 1) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Streams of {{ $labels.route }} take {{ $value | printf \"%.0f\" }} times as long as usual to their first event"

      - alert: WeirNearCapacity
        expr: avg by (job, gate) (avg_over_time(weir_utilisation[5m]) and weir_limit) > 0.8
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gate }} runs at {{ $value | humanizePercentage }} of its capacity"

      - alert: WeirTargetUnreachable
        expr: max by (job, gate) (weir_target_unreachable) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gate }} misses its latency target, and shedding does not help"

      - alert: WeirDependencyDown
        expr: sum by (job, gate, reason) (rate(weir_rejected_total{reason=~"breaker_open|unavailable"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gate }} refuses calls because what is behind it fails"

      - alert: WeirRedisFailing
        expr: max by (job, gate) (weir_redis_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gate }} cannot reach Redis"

      - alert: WeirOutOfKeys
        expr: sum by (job, gate) (rate(weir_rejected_total{reason="key_limit"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gate }} has no room for new keys"

      # Where there are streams, an old permit may be one that has had nothing to send yet.
      - alert: WeirPermitStuck
        expr: weir_oldest_permit_seconds > 900 unless weir_streams > 0
        labels: {severity: warning}
        annotations:
          summary: "A call has held a permit of {{ $labels.gate }} for over 15 minutes"

      - alert: WeirLeftOff
        expr: weir_mode{mode="off"} == 1
        for: 4h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.gate }} has been off for 4 hours"

      - alert: WeirProxyReloadFailed
        expr: weir_proxy_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The proxy runs on old settings, and its file may not survive a restart"
