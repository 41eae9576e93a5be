global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The coordinator reports for the workers too, so they can come and go unannounced.
  - job_name: corater
    authorization:
      credentials_file: /run/secrets/monitor_key
    # List a standby too, if there is one.
    static_configs:
      - targets: ["coordinator:8000"]
