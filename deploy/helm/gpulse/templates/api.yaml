{{- if .Values.api.enabled }}
{{- $api := .Values.api }}
{{- $store := required "`api.store` must be the URL of the PromQL store that holds gpulse's metrics" $api.store }}
{{- $secret := required "`api.secretName` must name a Secret with the key `secret`, which clients log in with" $api.secretName }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gpulse.namespaced" (list . "api" "api") | nindent 2 }}
spec:
  replicas: {{ $api.replicas }}
  selector:
    matchLabels:
      {{- include "gpulse.selector" (list . "api") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gpulse.selector" (list . "api") | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- include "gpulse.annotations" (list . false) | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      {{- include "gpulse.placement" (list . $api) | nindent 6 }}
      containers:
        - name: gpulse
          args: [api]
          {{- include "gpulse.container" (list . $api $api.port) | nindent 10 }}
          securityContext: {{ toJson $api.securityContext }}
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
            - {name: GPULSE_API_LISTEN, value: ":{{ $api.port }}"}
            - {name: GPULSE_API_CLIENT_ID, value: {{ quote $api.clientId }}}
            - {name: GPULSE_STORE, value: {{ quote $store }}}
            {{- with $api.storeFilter }}
            - {name: GPULSE_STORE_FILTER, value: {{ quote . }}}
            {{- end }}
            - name: GPULSE_API_SECRET
              valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: secret}}
            - name: GPULSE_STORE_TOKEN
              valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: store-token, optional: true}}
            - name: GPULSE_STORE_HEADERS
              valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: store-headers, optional: true}}
            {{- include "gpulse.more" .Values.env | indent 12 }}
          volumeMounts: {{ toJson .Values.volumeMounts }}
      volumes: {{ toJson .Values.volumes }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "gpulse.namespaced" (list . "api" "api") | nindent 2 }}
spec:
  type: {{ $api.serviceType }}
  selector:
    {{- include "gpulse.selector" (list . "api") | nindent 4 }}
  ports:
    - {name: http, port: {{ $api.port }}, targetPort: http}
{{- end }}
