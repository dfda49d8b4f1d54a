# One address, for clients that know nothing of replicas.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tilegraph.name" . }}
  labels: {{- include "tilegraph.labels" . | nindent 4 }}
spec:
  selector: {{- include "tilegraph.servers" . | nindent 4 }}
  ports:
    - {name: grpc, port: {{ .Values.listen.grpcPort }}, targetPort: grpc}
---
# The address of each ready pod, for tilegraph's own clients and for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tilegraph.name" . }}-pods
  labels: {{- include "tilegraph.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "tilegraph.servers" . | nindent 4 }}
  ports:
    - {name: grpc, port: {{ .Values.listen.grpcPort }}, targetPort: grpc}
    - {name: metrics, port: {{ .Values.listen.metricsPort }}, targetPort: metrics}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "tilegraph.name" . }}
  labels: {{- include "tilegraph.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "tilegraph.servers" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # A rule with an empty `from` would admit everyone.
  ingress:
    - ports: [{port: grpc}]
      from:
        - podSelector:
            matchLabels: {{- include "tilegraph.release" . | nindent 14 }}
        {{- range .Values.networkPolicy.clients }}
        - {{ toJson . }}
        {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - ports: [{port: metrics}]
      from: {{ toJson . }}
    {{- end }}
  egress: {{ toJson .Values.networkPolicy.egress }}
{{- end }}
