# Values for the prometheus-adapter chart. They define the metric that tilegraph's autoscaler
# follows: the mean time that a pod's requests waited for a device, and 0 for an idle pod.
rules:
  custom:
    - seriesQuery: tilegraph_stage_duration_seconds_sum{stage="queue"}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name:
        as: tilegraph_queue_seconds
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(tilegraph_stage_duration_seconds_sum{stage="queue",<<.LabelMatchers>>}[1m]))
        / clamp_min(sum by (<<.GroupBy>>) (rate(tilegraph_stage_duration_seconds_count{stage="queue",<<.LabelMatchers>>}[1m])), 1)
