# Run with: promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]

tests:
  - name: lasting overload warns, but rate limits and sheddable calls do not
    interval: 1m
    input_series:
      - {series: 'weir_admitted_total{gate="api"}', values: 0+900x30}
      - {series: 'weir_rejected_total{gate="api", reason="at_limit", priority="normal"}', values: 0+100x30}
      - {series: 'weir_admitted_total{gate="users"}', values: 0+900x30}
      - {series: 'weir_rejected_total{gate="users", reason="over_rate", priority="critical"}', values: 0+900x30}
      - {series: 'weir_rejected_total{gate="users", reason="at_limit", priority="sheddable"}', values: 0+900x30}
    alert_rule_test:
      - {alertname: WeirShedding, eval_time: 5m}
      - alertname: WeirShedding
        eval_time: 20m
        exp_alerts:
          - exp_labels: {gate: api, severity: warning}
            exp_annotations: {summary: "api sheds 10% of its calls"}
      - {alertname: WeirSheddingCriticalCalls, eval_time: 20m}

  - name: critical calls page when they are shed for long, and not for one burst
    interval: 1m
    input_series:
      - {series: 'weir_rejected_total{gate="api", reason="stale", priority="critical"}', values: 0+60x30}
      - {series: 'weir_streams{gate="api"}', values: 0x30}
      - {series: 'weir_oldest_permit_seconds{gate="feed"}', values: 0+60x30}
      - {series: 'weir_streams{gate="feed"}', values: 5x30}
      - {series: 'weir_rejected_total{gate="burst", reason="at_limit", priority="critical"}', values: 0x5 9000x25}
    alert_rule_test:
      - alertname: WeirSheddingCriticalCalls
        eval_time: 11m
        exp_alerts:
          - exp_labels: {gate: api, severity: critical}
            exp_annotations: {summary: "api sheds critical calls"}

  - name: a route that is shed warns, unless in a dry run
    interval: 1m
    input_series:
      - {series: 'weir_route_admitted_total{gate="api", route="GET /reports"}', values: 0+30x30}
      - {series: 'weir_route_rejected_total{gate="api", route="GET /reports"}', values: 0+30x30}
      - {series: 'weir_route_admitted_total{gate="api", route="GET /orders"}', values: 0+9000x30}
      - {series: 'weir_route_rejected_total{gate="api", route="GET /orders"}', values: 0+30x30}
      - {series: 'weir_mode{gate="api", mode="enforce"}', values: 1x30}
      - {series: 'weir_route_admitted_total{gate="trial", route="GET /reports"}', values: 0+30x30}
      - {series: 'weir_route_rejected_total{gate="trial", route="GET /reports"}', values: 0+30x30}
      - {series: 'weir_mode{gate="trial", mode="enforce"}', values: 0x30}
    alert_rule_test:
      - {alertname: WeirRouteShedding, eval_time: 5m}
      - alertname: WeirRouteShedding
        eval_time: 20m
        exp_alerts:
          - exp_labels: {gate: api, route: GET /reports, severity: warning}
            exp_annotations: {summary: "api sheds 50% of GET /reports", description: "The log and GET /gates/api say why."}

  - name: trouble that is not shed, and slow streams
    interval: 1m
    input_series:
      - {series: 'weir_route_state{gate="api", route="GET /partner"}', values: 1x15 0x15}
      - {series: 'weir_route_latency_seconds{gate="api", route="GET /partner"}', values: 8x30}
      - {series: 'weir_route_baseline_seconds{gate="api", route="GET /partner"}', values: 1x30}
      - {series: 'weir_route_streams{gate="api", route="GET /partner"}', values: 0x30}
      - {series: 'weir_route_state{gate="api", route="POST /chat"}', values: 2x30}
      - {series: 'weir_route_latency_seconds{gate="api", route="POST /chat"}', values: 4x15 1x15}
      - {series: 'weir_route_baseline_seconds{gate="api", route="POST /chat"}', values: 0.5x30}
      - {series: 'weir_route_streams{gate="api", route="POST /chat"}', values: 8x30}
    alert_rule_test:
      - alertname: WeirRouteTroubled
        eval_time: 12m
        exp_alerts:
          - exp_labels: {gate: api, route: GET /partner, severity: warning}
            exp_annotations: {summary: "GET /partner is slow or failing, and shedding would not help", description: "The log and GET /gates/api give the evidence."}
      - {alertname: WeirRouteTroubled, eval_time: 20m}
      - alertname: WeirStreamsSlow
        eval_time: 12m
        exp_alerts:
          - exp_labels: {gate: api, route: POST /chat, severity: warning}
            exp_annotations: {summary: "Streams of POST /chat take 8 times as long as usual to their first event"}
      - {alertname: WeirStreamsSlow, eval_time: 20m}

  - name: only concurrency limits are near capacity
    interval: 1m
    input_series:
      - {series: 'weir_utilisation{gate="api"}', values: 0.9x40}
      - {series: 'weir_limit{gate="api"}', values: 20x40}
      - {series: 'weir_utilisation{gate="users"}', values: 2x40}
    alert_rule_test:
      - {alertname: WeirNearCapacity, eval_time: 20m}
      - alertname: WeirNearCapacity
        eval_time: 35m
        exp_alerts:
          - exp_labels: {gate: api, severity: warning}
            exp_annotations: {summary: "api runs at 90% of its capacity"}

  - name: refusals that are not overload
    interval: 1m
    input_series:
      - {series: 'weir_rejected_total{gate="api", reason="breaker_open", priority="normal"}', values: 0+1x30}
      - {series: 'weir_rejected_total{gate="api", reason="key_limit", priority="normal"}', values: 0x15 1+1x15}
    alert_rule_test:
      - alertname: WeirDependencyDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {gate: api, severity: warning, reason: breaker_open}
            exp_annotations: {summary: "api refuses calls because what is behind it fails"}
      - {alertname: WeirOutOfKeys, eval_time: 15m}
      - alertname: WeirOutOfKeys
        eval_time: 30m
        exp_alerts:
          - exp_labels: {gate: api, severity: warning}
            exp_annotations: {summary: "api has no room for new keys"}

  - name: states that need a person
    interval: 1m
    input_series:
      - {series: 'weir_target_unreachable{gate="api"}', values: 1x15 0x15}
      - {series: 'weir_oldest_permit_seconds{gate="api"}', values: 0+60x30}
      - {series: 'weir_streams{gate="api"}', values: 0x30}
      - {series: 'weir_oldest_permit_seconds{gate="feed"}', values: 0+60x30}
      - {series: 'weir_streams{gate="feed"}', values: 5x30}
      - {series: 'weir_mode{gate="api", mode="off"}', values: 1x250}
      - {series: 'weir_mode{gate="new", mode="dry_run"}', values: 1x250}
      - {series: 'weir_redis_failing{gate="api"}', values: 0x5 1x10}
      - {series: 'weir_proxy_reload_failed', values: 1x10 0x10}
    alert_rule_test:
      - alertname: WeirTargetUnreachable
        eval_time: 12m
        exp_alerts:
          - exp_labels: {gate: api, severity: warning}
            exp_annotations: {summary: "api misses its latency target, and shedding does not help"}
      - {alertname: WeirTargetUnreachable, eval_time: 20m}
      - {alertname: WeirPermitStuck, eval_time: 10m}
      - alertname: WeirPermitStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {gate: api, severity: warning}
            exp_annotations: {summary: "A call has held a permit of api for over 15 minutes"}
      - {alertname: WeirLeftOff, eval_time: 1h}
      - alertname: WeirLeftOff
        eval_time: 245m
        exp_alerts:
          - exp_labels: {gate: api, mode: "off", severity: info}
            exp_annotations: {summary: "api has been off for 4 hours"}
      - alertname: WeirProxyReloadFailed
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The proxy runs on old settings, and its file may not survive a restart"}
      - {alertname: WeirProxyReloadFailed, eval_time: 15m}
      - {alertname: WeirRedisFailing, eval_time: 8m}
      - alertname: WeirRedisFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {gate: api, severity: warning}
            exp_annotations: {summary: "api cannot reach Redis"}
