# For docker-compose.yml, where a service's name resolves to each of its containers.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: stream-nb
    dns_sd_configs:
      - names: [learner, scorer]
        type: A
        port: 9464
