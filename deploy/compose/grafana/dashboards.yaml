apiVersion: 1
providers:
  - name: gpulse
    type: file
    options: {path: /dashboards}
