{{- $monitor := .Values.scrape.podMonitor }}
{{- range $role := ternary (list "node" "cluster") (list "node") .Values.cluster.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "gpulse.namespaced" (list $ $role $role) | nindent 2 }}
spec:
  # Headless: each pod has other series, so a scraper must ask them all.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "gpulse.selector" (list $ $role) | nindent 4 }}
  ports:
    - {name: http, port: {{ $.Values.scrape.port }}, targetPort: http}
{{- if $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- $metadata := include "gpulse.namespaced" (list $ $role $role) | fromYaml }}
  {{- merge $metadata (dict "labels" $monitor.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "gpulse.selector" (list $ $role) | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ quote $monitor.interval }}
      # The `dcgm` plugin's `pod` and `namespace` are the GPU's holder, and not this pod.
      honorLabels: true
      relabelings:
        {{- if eq $role "node" }}
        # So that a new pod on the same node continues the same series.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        {{- end }}
        - {action: labeldrop, regex: pod|namespace|container}
{{- end }}
{{- end }}
