{{- if eq .Values.mode "replicas" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "tilegraph.name" . }}
  labels: {{- include "tilegraph.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  # Time for clients to find a new pod before an old one leaves.
  minReadySeconds: 10
  strategy:
    rollingUpdate: {{ toJson .Values.rollingUpdate }}
  selector:
    matchLabels: {{- include "tilegraph.servers" . | nindent 6 }}
  template: {{- include "tilegraph.server" . | nindent 4 }}
{{- if .Values.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "tilegraph.name" . }}
  labels: {{- include "tilegraph.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tilegraph.servers" . | nindent 6 }}
{{- end }}
{{- if .Values.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "tilegraph.name" . }}
  labels: {{- include "tilegraph.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "tilegraph.name" . }}
  minReplicas: {{ .Values.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric:
          name: tilegraph_queue_seconds
        target:
          type: AverageValue
          averageValue: {{ .Values.autoscaling.queueMilliseconds }}m
  # Queue time is far from proportional to load, so move by one pod at a time.
  behavior:
    scaleUp:
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
{{- end }}
{{- end }}
