{{- if eq .Values.mode "writable" }}
{{- if or (gt (int .Values.replicaCount) 1) .Values.autoscaling.enabled }}
{{- fail "several writable servers would drift apart: set replicaCount=1 without autoscaling, or mode=replicas" }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "tilegraph.name" . }}
  labels: {{- include "tilegraph.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  serviceName: {{ include "tilegraph.name" . }}-pods
  selector:
    matchLabels: {{- include "tilegraph.servers" . | nindent 6 }}
  template: {{- include "tilegraph.server" . | nindent 4 }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
{{- end }}
