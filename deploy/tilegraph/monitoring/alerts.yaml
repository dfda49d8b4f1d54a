# The servers of one release share the labels `namespace` and `service`, and their job is "tilegraph".
groups:
  - name: tilegraph
    rules:
      - alert: TilegraphNoServerReady
        # The hour's history keeps a release in view after its last pod has gone.
        expr: >-
          group by (namespace, service) (max_over_time(up{job="tilegraph"}[1h]))
          unless on (namespace, service) tilegraph_ready == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No server of {{ $labels.service }} is ready."

      - alert: TilegraphServerDown
        expr: up{job="tilegraph"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: TilegraphRestarting
        expr: changes(tilegraph_start_time_seconds[30m]) >= 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. Exit status 70 is a device fault."

      - alert: TilegraphErrors
        expr: >-
          sum by (namespace, service) (rate(tilegraph_requests_total{code=~"INTERNAL|UNKNOWN|DATA_LOSS"}[5m]))
          / sum by (namespace, service) (rate(tilegraph_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} fails {{ $value | humanizePercentage }} of its calls."

      - alert: TilegraphRefusing
        expr: >-
          sum by (namespace, service) (rate(tilegraph_requests_total{code="RESOURCE_EXHAUSTED"}[5m]))
          / sum by (namespace, service) (rate(tilegraph_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} refuses {{ $value | humanizePercentage }} of its calls, for overload, memory or a limit."

      - alert: TilegraphSlowQueue
        expr: >-
          histogram_quantile(0.99, sum by (namespace, service, le)
          (rate(tilegraph_stage_duration_seconds_bucket{stage="queue"}[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests to {{ $labels.service }} wait over 100 ms for a device (p99)."

      - alert: TilegraphDeviceNearlyFull
        # Graphs alone: caches fill what is free, and give it back.
        expr: >-
          sum without (graph, kernel)
          (tilegraph_graph_info * ignoring (device, kernel) group_left tilegraph_graph_resident_bytes)
          / tilegraph_device_memory_budget_bytes > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Graphs hold over 80% of {{ $labels.device }} on {{ $labels.instance }}, which leaves little room to replace one."

      - alert: TilegraphLoadFailure
        expr: tilegraph_load_failures > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot load a stored or published item. `tilegraph status` names it."

      - alert: TilegraphReplicasDisagree
        expr: >-
          stddev by (namespace, service, graph) (tilegraph_graph_version) > 0
          or stddev by (namespace, service, model) (tilegraph_model_version) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The replicas of {{ $labels.service }} serve different versions of {{ $labels.graph }}{{ $labels.model }}."
