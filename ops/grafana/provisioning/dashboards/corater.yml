apiVersion: 1
providers:
  - name: corater
    folder: corater
    type: file
    options:
      path: /etc/grafana/dashboards
