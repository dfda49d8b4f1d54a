{{/* The template of the server's pods, in either mode. */}}
{{- define "tilegraph.server" -}}
{{- $replicas := eq .Values.mode "replicas" }}
{{- $secured := not .Values.security.insecureOpen }}
{{- $resources := deepCopy (default dict .Values.resources) }}
{{- if ne (dig "limits" .Values.gpuResource .Values.gpus $resources | int) (int .Values.gpus) }}
{{- fail "resources.limits has another number of GPUs than `gpus`, which is how many the server uses" }}
{{- end }}
{{- $devices := "cpu" }}
{{- if .Values.gpus }}
{{- $resources = merge $resources (dict "limits" (dict .Values.gpuResource .Values.gpus)) }}
{{- /* Named, since `auto` would serve from the CPU in a pod that was handed no GPU. */}}
{{- $devices = printf "cuda:%s" (until (int .Values.gpus) | join ",") }}
{{- end -}}
metadata:
  labels: {{- include "tilegraph.servers" . | nindent 4 }}
  {{- with .Values.podAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- include "tilegraph.pod" . | nindent 2 }}
  terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 5 }}
  {{- range list "serviceAccountName" "runtimeClassName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- if get $.Values . }}
  {{ . }}: {{ get $.Values . | toJson }}
  {{- end }}
  {{- end }}
  {{- if $replicas }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "tilegraph.servers" . | nindent 10 }}
  {{- end }}
  containers:
    - name: server
      {{- include "tilegraph.container" . | nindent 6 }}
      command: [tilegraph-server]
      args:
        - --listen={{ .Values.listen.host }}:{{ .Values.listen.grpcPort }}
        - --metrics-listen={{ .Values.listen.host }}:{{ .Values.listen.metricsPort }}
        - --device={{ $devices }}
        - --drain-delay={{ int .Values.drain.delaySeconds }}
        - --drain-timeout={{ int .Values.drain.timeoutSeconds }}
        {{- if $replicas }}
        - --repository=/repository
        - --read-only
        - --max-connection-age={{ int .Values.maxConnectionAgeSeconds }}
        {{- with .Values.repository.writer }}
        - {{ printf "--writer=%s" . | quote }}
        {{- end }}
        {{- else }}
        - --data-dir=/var/lib/tilegraph/data
        {{- end }}
        {{- if $secured }}
        - --tls-cert=/etc/tilegraph/tls/tls.crt
        - --tls-key=/etc/tilegraph/tls/tls.key
        {{- if .Values.security.clientCertificates }}
        - --tls-client-ca=/etc/tilegraph/tls/ca.crt
        {{- end }}
        - --access-file=/etc/tilegraph/access/access
        {{- else }}
        - --insecure-open
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
      env:
        # Where the driver keeps kernels that it compiles for a newer GPU.
        - name: CUDA_CACHE_PATH
          value: /tmp/cuda
        {{- if dig "limits" "cpu" "" $resources }}
        # OpenMP would start a thread for each of the node's cores, and spend the quota waiting.
        - name: OMP_NUM_THREADS
          valueFrom: {resourceFieldRef: {resource: limits.cpu}}
        {{- end }}
        {{- range .Values.env }}
        - {{ toJson . }}
        {{- end }}
      ports:
        - name: grpc
          containerPort: {{ .Values.listen.grpcPort }}
        - name: metrics
          containerPort: {{ .Values.listen.metricsPort }}
      # The kubelet's gRPC probes speak no TLS, so all three use the metrics port.
      startupProbe:
        httpGet: {path: /livez, port: metrics}
        periodSeconds: 2
        failureThreshold: 150
      livenessProbe:
        httpGet: {path: /livez, port: metrics}
        periodSeconds: 10
        timeoutSeconds: 5
      readinessProbe:
        httpGet: {path: /readyz, port: metrics}
        periodSeconds: 2
        timeoutSeconds: 2
      resources: {{ toJson $resources }}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if $replicas }}
        - {name: repository, mountPath: /repository, readOnly: true}
        {{- else }}
        - {name: data, mountPath: /var/lib/tilegraph}
        {{- end }}
        {{- if $secured }}
        # Whole secrets: the kubelet does not refresh a file that is mounted by subPath.
        - {name: tls, mountPath: /etc/tilegraph/tls, readOnly: true}
        - {name: access, mountPath: /etc/tilegraph/access, readOnly: true}
        {{- end }}
  volumes:
    - name: tmp
      emptyDir: {}
    {{- if $replicas }}
    - name: repository
      {{- with .Values.repository.volume }}
      {{- toYaml . | nindent 6 }}
      {{- else }}
      persistentVolumeClaim: {claimName: {{ quote .Values.repository.claim }}, readOnly: true}
      {{- end }}
    {{- end }}
    {{- if $secured }}
    - name: tls
      secret: {secretName: {{ quote .Values.security.tlsSecret }}, defaultMode: 0440}
    - name: access
      secret: {secretName: {{ quote .Values.security.accessSecret }}, defaultMode: 0440}
    {{- end }}
{{- end }}
