{{- if .Values.loadTest.enabled }}
{{- $secured := not .Values.security.insecureOpen }}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so each revision has its own.
  name: {{ include "tilegraph.name" . }}-load-test-{{ .Release.Revision }}
  labels: {{- include "tilegraph.labels" . | nindent 4 }}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {{- include "tilegraph.release" . | nindent 8 }}
        app.kubernetes.io/component: load-test
    spec:
      {{- include "tilegraph.pod" . | nindent 6 }}
      restartPolicy: Never
      # The first waits for a ready server, and the second measures.
      {{- $load := prepend (required "loadTest.args must name a graph" (.Values.loadTest.args | default nil)) "load-test" }}
      {{- range $kind, $args := dict "initContainers" (list "status" "--wait=600") "containers" $load }}
      {{ $kind }}:
        - name: {{ first $args }}
          {{- include "tilegraph.container" $ | nindent 10 }}
          command: [tilegraph]
          args: {{ toStrings $args | toJson }}
          env:
            - name: TILEGRAPH_SERVER
              value: {{ include "tilegraph.name" $ }}-pods:{{ $.Values.listen.grpcPort }}
          {{- if $secured }}
            - {name: TILEGRAPH_TLS_CA, value: /etc/tilegraph/tls/ca.crt}
            - {name: TILEGRAPH_TOKEN_FILE, value: /etc/tilegraph/token/token}
          volumeMounts:
            - {name: tls, mountPath: /etc/tilegraph/tls, readOnly: true}
            - {name: token, mountPath: /etc/tilegraph/token, readOnly: true}
          {{- end }}
          resources: {{ toJson $.Values.loadTest.resources }}
      {{- end }}
      {{- if $secured }}
      volumes:
        - name: tls
          secret:
            secretName: {{ quote .Values.security.tlsSecret }}
            items: [{key: ca.crt, path: ca.crt}]
        - name: token
          secret: {secretName: {{ quote .Values.loadTest.tokenSecret }}, defaultMode: 0440}
      {{- end }}
{{- end }}
