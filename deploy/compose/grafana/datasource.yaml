apiVersion: 1
datasources:
  - name: Store
    type: prometheus
    access: proxy
    url: http://store:8428
    isDefault: true
    jsonData: {timeInterval: 10s}
