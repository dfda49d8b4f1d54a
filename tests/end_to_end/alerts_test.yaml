# For `promtool test rules`. In each test the service "bad" should alert, and "good" should not.
rule_files:
  - ../../deploy/tilegraph/monitoring/alerts.yaml

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="tilegraph",service="good",instance="a"}', values: 1x10}
      - {series: 'tilegraph_ready{service="good",instance="a"}', values: 1x10}
      - {series: 'up{job="tilegraph",service="good",instance="b"}', values: 0x10}
      - {series: 'up{job="tilegraph",service="bad",instance="c"}', values: 1x10}
      - {series: 'tilegraph_ready{service="bad",instance="c"}', values: 0x10}
      - {series: 'up{job="tilegraph",service="gone",instance="d"}', values: 1 stale}
      - {series: 'tilegraph_ready{service="gone",instance="d"}', values: 1 stale}
      - {series: 'up{job="other",service="other",instance="e"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: TilegraphNoServerReady}
      - eval_time: 10m
        alertname: TilegraphNoServerReady
        exp_alerts:
          - exp_labels: {severity: critical, service: bad}
            exp_annotations: {summary: No server of bad is ready.}
          - exp_labels: {severity: critical, service: gone}
            exp_annotations: {summary: No server of gone is ready.}
      - eval_time: 10m
        alertname: TilegraphServerDown
        exp_alerts:
          - exp_labels: {severity: warning, job: tilegraph, service: good, instance: b}
            exp_annotations: {summary: b does not answer scrapes.}

  - interval: 1m
    input_series:
      - {series: 'tilegraph_start_time_seconds{instance="good"}', values: 1 1 2 2 2 2 2}
      - {series: 'tilegraph_start_time_seconds{instance="bad"}', values: 1 1 2 2 3 3 3}
      - {series: 'tilegraph_load_failures{instance="good"}', values: 1 1 1 0 0 0 0}
      - {series: 'tilegraph_load_failures{instance="bad"}', values: 1x6}
    alert_rule_test:
      - eval_time: 6m
        alertname: TilegraphRestarting
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: bad keeps restarting. Exit status 70 is a device fault.}
      - eval_time: 6m
        alertname: TilegraphLoadFailure
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: bad cannot load a stored or published item. `tilegraph status` names it.

  - interval: 1m
    input_series:
      - {series: 'tilegraph_requests_total{service="good",code="NOT_FOUND"}', values: 0+1000x10}
      - {series: 'tilegraph_requests_total{service="good",code="INTERNAL"}', values: 0+1x10}
      - {series: 'tilegraph_requests_total{service="good",code="RESOURCE_EXHAUSTED"}', values: 0+1x10}
      - {series: 'tilegraph_requests_total{service="bad",code="OK"}', values: 0+70x10}
      - {series: 'tilegraph_requests_total{service="bad",code="INTERNAL"}', values: 0+10x10}
      - {series: 'tilegraph_requests_total{service="bad",code="RESOURCE_EXHAUSTED"}', values: 0+20x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: TilegraphErrors
        exp_alerts:
          - exp_labels: {severity: critical, service: bad}
            exp_annotations: {summary: bad fails 10% of its calls.}
      - eval_time: 10m
        alertname: TilegraphRefusing
        exp_alerts:
          - exp_labels: {severity: critical, service: bad}
            exp_annotations: {summary: "bad refuses 20% of its calls, for overload, memory or a limit."}

  - interval: 1m
    input_series:
      - {series: 'tilegraph_stage_duration_seconds_bucket{service="good",stage="queue",le="0.1"}', values: 0+100x15}
      - {series: 'tilegraph_stage_duration_seconds_bucket{service="good",stage="queue",le="1"}', values: 0+100x15}
      - {series: 'tilegraph_stage_duration_seconds_bucket{service="good",stage="queue",le="+Inf"}', values: 0+100x15}
      - {series: 'tilegraph_stage_duration_seconds_bucket{service="good",stage="compute",le="+Inf"}', values: 0+100x15}
      - {series: 'tilegraph_stage_duration_seconds_bucket{service="bad",stage="queue",le="0.1"}', values: 0+90x15}
      - {series: 'tilegraph_stage_duration_seconds_bucket{service="bad",stage="queue",le="1"}', values: 0+100x15}
      - {series: 'tilegraph_stage_duration_seconds_bucket{service="bad",stage="queue",le="+Inf"}', values: 0+100x15}
    alert_rule_test:
      - eval_time: 15m
        alertname: TilegraphSlowQueue
        exp_alerts:
          - exp_labels: {severity: warning, service: bad}
            exp_annotations: {summary: Requests to bad wait over 100 ms for a device (p99).}

  - interval: 1m
    input_series:
      - {series: 'tilegraph_device_memory_budget_bytes{instance="a",device="good"}', values: 100x20}
      - {series: 'tilegraph_device_memory_budget_bytes{instance="a",device="bad"}', values: 100x20}
      - {series: 'tilegraph_graph_info{instance="a",graph="x",device="good",kernel="gather"}', values: 1x20}
      - {series: 'tilegraph_graph_info{instance="a",graph="y",device="bad",kernel="gather"}', values: 1x20}
      - {series: 'tilegraph_graph_info{instance="a",graph="z",device="bad",kernel="tile-hopper"}', values: 1x20}
      - {series: 'tilegraph_graph_resident_bytes{instance="a",graph="x"}', values: 45x20}
      - {series: 'tilegraph_graph_resident_bytes{instance="a",graph="y"}', values: 45x20}
      - {series: 'tilegraph_graph_resident_bytes{instance="a",graph="z"}', values: 45x20}
      - {series: 'tilegraph_model_version{service="good",instance="a",model="gcn"}', values: 2x20}
      - {series: 'tilegraph_model_version{service="good",instance="b",model="gcn"}', values: 1 1 2x18}
      - {series: 'tilegraph_model_version{service="bad",instance="c",model="gcn"}', values: 2x20}
      - {series: 'tilegraph_model_version{service="bad",instance="d",model="gcn"}', values: 1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: TilegraphDeviceNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: bad}
            exp_annotations:
              summary: Graphs hold over 80% of bad on a, which leaves little room to replace one.
      - eval_time: 20m
        alertname: TilegraphReplicasDisagree
        exp_alerts:
          - exp_labels: {severity: warning, service: bad, model: gcn}
            exp_annotations: {summary: The replicas of bad serve different versions of gcn.}
