# promtool test rules alerts_test.yml
#
# Most cases look at ALERTS as a whole, so that they also show that no other alert fires.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a killed OSD fires after two minutes with its reason, alone, and clears
    interval: 1m
    input_series:
      - &scraped {series: 'up{job="storvigil",instance="n1"}', values: 1x1500}
      - {series: 'storvigil_check_level{job="storvigil",instance="n1",target="osd.3",check="daemon"}', values: 0 2x19 1 0}
      - {series: 'storvigil_target_live{job="storvigil",instance="n1",target="osd.3",kind="osd"}', values: 1 0x19 1 1}
      - series: 'storvigil_check_info{job="storvigil",instance="n1",target="osd.3",check="daemon",reason="Down"}'
        values: _ 1x19 stale
    alert_rule_test:
      - {eval_time: 2m, alertname: StorvigilDaemonNotLive}
      - eval_time: 3m
        alertname: StorvigilDaemonNotLive
        exp_alerts:
          - exp_labels: {job: storvigil, instance: n1, target: osd.3, check: daemon, severity: critical}
            exp_annotations:
              summary: A daemon is down or hung, and a restart would help.
              description: "osd.3 on n1: daemon is Down. Run `storvigil status osd.3` there."
              runbook_url: file:///usr/share/doc/storvigil/docs/runbooks.md#storvigildaemonnotlive
    promql_expr_test:
      - expr: &firing count by (alertname, instance, target) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="StorvigilDaemonNotLive",instance="n1",target="osd.3"}', value: 1}]
      - {expr: *firing, eval_time: 22m}

  - name: ignored checks and maintenance are silent, and no more than those
    interval: 1m
    input_series:
      - *scraped
      - {series: 'storvigil_check_level{instance="n1",target="osd.1",check="memory"}', values: 2x60}
      - {series: 'storvigil_check_ignored{instance="n1",target="osd.1",check="memory"}', values: 1x60}
      - {series: 'storvigil_check_level{instance="n1",target="osd.1",check="device"}', values: 2x60}
      - {series: 'storvigil_check_ignored{instance="n1",target="osd.1",check="device"}', values: 0x60}
      - {series: 'storvigil_check_level{instance="n2",target="osd.1",check="memory"}', values: 3x60}
      - {series: 'storvigil_target_maintenance{instance="n2",target="osd.1"}', values: 1x40 0x19}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="StorvigilCheckCritical",instance="n1",target="osd.1"}', value: 1}]
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="StorvigilCheckCritical",instance="n1",target="osd.1"}', value: 1}
          - {labels: '{alertname="StorvigilCheckUnknown",instance="n2",target="osd.1"}', value: 1}

  - name: a daemon that moves between Unresponsive and Down fires
    interval: 1m
    input_series:
      - *scraped
      - {series: 'storvigil_check_level{instance="n1",target="rgw.r",check="daemon"}', values: 2x7}
      - {series: 'storvigil_target_live{instance="n1",target="rgw.r",kind="rgw"}', values: 1 0 1 0 1 0 1 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 7m
        exp_samples: [{labels: '{alertname="StorvigilDaemonNotServing",instance="n1",target="rgw.r"}', value: 1}]

  - name: a crash loop fires, and two restarts do not
    interval: 1m
    input_series:
      - *scraped
      - {series: 'storvigil_check_level{instance="n1",target="osd.1",check="daemon"}', values: 2 1 0 2 1 0 2 1 2 1 2 1}
      - {series: 'storvigil_check_level{instance="n1",target="osd.2",check="daemon"}', values: 0 3 2 1 0 3 2 1 0 0 0 0}
      - {series: 'storvigil_check_level{instance="n1",target="osd.3",check="daemon"}', values: 0 1 0 1 0 1 0 1 0 1 0 1}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples: [{labels: '{alertname="StorvigilCheckFlapping",instance="n1",target="osd.1"}', value: 1}]

  - name: one mon out of quorum is left to Ceph's rules, and all of them are not
    interval: 1m
    input_series:
      - *scraped
      - {series: 'storvigil_check_level{instance="n1",target="mon.a",check="daemon"}', values: 2x20}
      - {series: 'storvigil_check_info{instance="n1",target="mon.a",check="daemon",reason="NoQuorum"}', values: 1x20}
      - {series: 'storvigil_target_info{instance="n1",target="mon.a",kind="mon",cluster_id="one"}', values: 1x20}
      - {series: 'storvigil_target_info{instance="n2",target="mon.b",kind="mon",cluster_id="one"}', values: 1x20}
      - {series: 'storvigil_target_ready{instance="n2",target="mon.b",kind="mon"}', values: 1x10 0x9}
      - {series: 'storvigil_target_info{instance="n3",target="mon.a",kind="mon",cluster_id="two"}', values: 1x20}
      - {series: 'storvigil_target_ready{instance="n3",target="mon.a",kind="mon"}', values: 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m}
      - expr: count by (alertname, cluster_id) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="StorvigilMonQuorumLost",cluster_id="one"}', value: 1}]

  - name: warnings wait half an hour, and drift a day
    interval: 1m
    input_series:
      - *scraped
      - {series: 'storvigil_check_level{instance="n1",target="etcd.n1",check="certificates"}', values: 1x40 0}
      - {series: 'storvigil_check_level{instance="n1",target="osd.1",check="drift"}', values: 1x1440}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m}
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="StorvigilCheckWarning",instance="n1",target="etcd.n1"}', value: 1}]
      - expr: *firing
        eval_time: 1d
        exp_samples: [{labels: '{alertname="StorvigilUpgradeUnfinished",instance="n1",target="osd.1"}', value: 1}]

  - name: a stuck agent is one alert, and a moment's pause none
    interval: 1m
    input_series:
      - *scraped
      - {series: 'storvigil_snapshot_stale{instance="n1"}', values: 1x20}
      - {series: 'storvigil_node_maintenance{instance="n1"}', values: 0x20}
      - {series: 'storvigil_check_level{instance="n1",target="osd.1",check="daemon"}', values: 3x20}
      - {series: 'storvigil_snapshot_stale{instance="n2"}', values: 0x14 1 0x4}
      - {series: 'storvigil_node_maintenance{instance="n2"}', values: 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="StorvigilAgentStuck",instance="n1"}', value: 1}]

  - name: a node that went down in maintenance is silent for two hours
    interval: 1m
    input_series:
      - {series: 'up{job="storvigil",instance="n1"}', values: 1 0x130}
      - {series: 'storvigil_node_maintenance{job="storvigil",instance="n1"}', values: 0 stale}
      - {series: 'up{job="storvigil",instance="n2"}', values: 1 0x130}
      - {series: 'storvigil_node_maintenance{job="storvigil",instance="n2"}', values: 1 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m}
      - expr: *firing
        eval_time: 2h
        exp_samples: [{labels: '{alertname="StorvigilAgentDown",instance="n1"}', value: 1}]
      - expr: *firing
        eval_time: 2h10m
        exp_samples:
          - {labels: '{alertname="StorvigilAgentDown",instance="n1"}', value: 1}
          - {labels: '{alertname="StorvigilAgentDown",instance="n2"}', value: 1}

  - name: a job under another name
    interval: 1m
    input_series:
      - {series: 'up{job="agents",instance="n1"}', values: 0x15}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="StorvigilAgentsAbsent"}', value: 1}]}

  - name: the agent's own faults fire once maintenance ends
    interval: 1m
    input_series:
      - *scraped
      - {series: 'storvigil_node_maintenance{instance="n1"}', values: 1x20 0x19}
      - {series: 'storvigil_snapshot_stale{instance="n1"}', values: 1x10 0x29}
      - {series: 'storvigil_discovery_successful{instance="n1"}', values: 0x40}
      - {series: 'storvigil_state_save_successful{instance="n1"}', values: 0x40}
      - {series: 'storvigil_config_last_reload_successful{instance="n1"}', values: 0x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m}
      - {expr: *firing, eval_time: 35m}
      - expr: *firing
        eval_time: 36m
        exp_samples:
          - {labels: '{alertname="StorvigilDiscoveryFailing",instance="n1"}', value: 1}
          - {labels: '{alertname="StorvigilStateNotSaved",instance="n1"}', value: 1}
          - {labels: '{alertname="StorvigilReloadFailed",instance="n1"}', value: 1}
