global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: moorage
    # A service's name has an address for each replica.
    dns_sd_configs:
      - names: [watcher, queue-manager, flavor-assigner, scorer, binder, auditor, accountant, console]
        type: A
        port: 9090
        refresh_interval: 10s
