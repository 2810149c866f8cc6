# Merge this into Prometheus's configuration. An agent listens on loopback only until `listen` says otherwise.
rule_files:
  - alerts.yml

scrape_configs:
  # The rules select job="storvigil". Keep "etcd" out of the name: etcd's own rules would count agents as members.
  - job_name: storvigil
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:19926"]
    # For agents with `tls`:
    # scheme: https
    # tls_config:
    #   ca_file: /etc/prometheus/storvigil/ca.crt
    #   cert_file: /etc/prometheus/storvigil/client.crt
    #   key_file: /etc/prometheus/storvigil/client.key

  # For agents with `ceph.counters: true`, in place of ceph-exporter:
  # - job_name: ceph-counters
  #   metrics_path: /metrics/ceph
  #   static_configs:
  #     - targets: ["127.0.0.1:19926"]
