apiVersion: 1
datasources:
  - name: Prometheus
    uid: streameval-prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    isDefault: true
    jsonData:
      httpMethod: POST
      timeInterval: 15s
