global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - recording.yml
  - alerts.yml

scrape_configs:
  # The dashboards and the StreamevalSidecarDown alert look for this job name.
  - job_name: streameval
    file_sd_configs:
      - files: [sidecars.yml]
