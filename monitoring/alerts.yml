# Alerts for what storvigil sees and the Ceph and etcd mixins do not. Test: promtool test rules alerts_test.yml
#
# No alert has the reason as a label: a change of reason would restart its `for`, and a fault that keeps changing
# would never fire. The description looks the reason up instead.
groups:
  - name: storvigil-targets
    rules:
      # Every target alert starts from this. A stuck agent calls all its checks unknown, and gets one alert for that.
      - record: check:storvigil_check_level:alertable
        expr: |
          storvigil_check_level
            unless storvigil_check_ignored == 1
            unless ignoring (check) storvigil_target_maintenance == 1
            unless ignoring (target, check) storvigil_snapshot_stale == 1

      - alert: StorvigilDaemonNotLive
        expr: |
          check:storvigil_check_level:alertable{check="daemon"} == 2
            and ignoring (check, kind) storvigil_target_live == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A daemon is down or hung, and a restart would help.
          description: &verdict >-
            {{ $labels.target }} on {{ $labels.instance }}: {{ $labels.check }} is
            {{ range printf "storvigil_check_info{job=%q,instance=%q,target=%q,check=%q}"
            $labels.job $labels.instance $labels.target $labels.check | query }}{{ .Labels.reason }}{{ end }}.
            Run `storvigil status {{ $labels.target }}` there.
          runbook_url: file:///usr/share/doc/storvigil/docs/runbooks.md#storvigildaemonnotlive

      # A member without quorum is the mixins' alert. A daemon that is not live only now and then stays in this one.
      - alert: StorvigilDaemonNotServing
        expr: |
          check:storvigil_check_level:alertable{check="daemon"} == 2
            unless ignoring (check, kind) max_over_time(storvigil_target_live[2m]) == 0
            unless ignoring (reason) storvigil_check_info{reason="NoQuorum"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A daemon runs but does not do its job.
          description: *verdict
          runbook_url: file:///usr/share/doc/storvigil/docs/runbooks.md#storvigildaemonnotserving

      # Ceph's rules read the mgr, which learns nothing once the mons have no quorum.
      - alert: StorvigilMonQuorumLost
        expr: |
          count by (job, cluster_id) (
            storvigil_target_info{kind="mon"} and on (job, instance, target) (
              check:storvigil_check_level:alertable and ignoring (reason) storvigil_check_info{reason="NoQuorum"}
            )
          )
          unless on (job, cluster_id) (
            storvigil_target_info{kind="mon"} and on (job, instance, target) storvigil_target_ready == 1
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No watched mon of a Ceph cluster is in quorum.
          description: "Mons of {{ $labels.cluster_id }} that run without a quorum: {{ $value }}."
          runbook_url: file:///usr/share/doc/storvigil/docs/runbooks.md#storvigilmonquorumlost

      # NearQuota is etcdDatabaseQuotaLowSpace.
      - alert: StorvigilCheckCritical
        expr: |
          check:storvigil_check_level:alertable{check!="daemon"} == 2
            unless ignoring (reason) storvigil_check_info{reason="NearQuota"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: What a daemon depends on is broken, or would break its next start.
          description: *verdict
          runbook_url: file:///usr/share/doc/storvigil/docs/runbooks.md#storvigilcheckcritical

      # The daemon check's warnings are slow ops, which Ceph's rules cover, and states that turn critical if they last.
      - alert: StorvigilCheckWarning
        expr: |
          check:storvigil_check_level:alertable{check!~"daemon|drift"} == 1
            unless ignoring (reason) storvigil_check_info{reason="NearQuota"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: What a daemon depends on needs attention soon.
          description: *verdict
          runbook_url: file:///usr/share/doc/storvigil/docs/runbooks.md#storvigilcheckwarning

      - alert: StorvigilCheckUnknown
        expr: check:storvigil_check_level:alertable == 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: storvigil cannot run a check, so a fault there would go unseen.
          description: *verdict
          runbook_url: file:///usr/share/doc/storvigil/docs/runbooks.md#storvigilcheckunknown

      # A crash loop never stays in one state for another alert's `for`. One restart makes up to four changes.
      - alert: StorvigilCheckFlapping
        expr: |
          changes(check:storvigil_check_level:alertable[30m]) >= 10
            and max_over_time(check:storvigil_check_level:alertable[30m]) >= 2
            and check:storvigil_check_level:alertable
        labels: {severity: warning}
        annotations:
          summary: A check keeps failing and changing, as in a crash loop.
          description: >-
            {{ $labels.target }} on {{ $labels.instance }}: {{ $labels.check }} changed level {{ $value }} times
            in 30 minutes.
          runbook_url: file:///usr/share/doc/storvigil/docs/runbooks.md#storvigilcheckflapping

      - alert: StorvigilUpgradeUnfinished
        expr: check:storvigil_check_level:alertable{check="drift"} == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: A daemon has awaited a restart, or differed from its peers' version, for a day.
          description: *verdict
          runbook_url: file:///usr/share/doc/storvigil/docs/runbooks.md#storvigilupgradeunfinished

  - name: storvigil-agents
    rules:
      # A node that is off cannot report its maintenance, so its last word counts for two hours.
      - alert: StorvigilAgentDown
        expr: up{job="storvigil"} == 0 unless last_over_time(storvigil_node_maintenance[2h]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An agent cannot be scraped, so its node's daemons are not watched.
          description: Prometheus cannot scrape {{ $labels.instance }}.
          runbook_url: file:///usr/share/doc/storvigil/docs/runbooks.md#storvigilagentdown

      - alert: StorvigilAgentsAbsent
        expr: absent(up{job="storvigil"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Prometheus knows of no agent.
          description: No scrape target has the job name storvigil.
          runbook_url: file:///usr/share/doc/storvigil/docs/runbooks.md#storvigilagentsabsent

      # The share of time, because an agent that its watchdog keeps replacing is fresh for a moment after each start.
      - alert: StorvigilAgentStuck
        expr: avg_over_time(storvigil_snapshot_stale[5m]) > 0.2 and storvigil_node_maintenance == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An agent answers, but its results are stale.
          description: The collector on {{ $labels.instance }} has stopped reporting, or keeps stopping.
          runbook_url: file:///usr/share/doc/storvigil/docs/runbooks.md#storvigilagentstuck

      - alert: StorvigilDiscoveryFailing
        expr: |
          (storvigil_discovery_successful == 0 or storvigil_first_pass_over == 0)
            unless storvigil_node_maintenance == 1
            unless storvigil_snapshot_stale == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An agent cannot look everywhere, and may have missed a daemon.
          description: Run `storvigil status` on {{ $labels.instance }} to see what it cannot read.
          runbook_url: file:///usr/share/doc/storvigil/docs/runbooks.md#storvigildiscoveryfailing

      - alert: StorvigilStateNotSaved
        expr: storvigil_state_save_successful == 0 unless storvigil_node_maintenance == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An agent cannot save its state.
          description: After a reboot, {{ $labels.instance }} may not notice a daemon that fails to come back.
          runbook_url: file:///usr/share/doc/storvigil/docs/runbooks.md#storvigilstatenotsaved

      - alert: StorvigilReloadFailed
        expr: storvigil_config_last_reload_successful == 0 unless storvigil_node_maintenance == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An agent refused its new configuration.
          description: "{{ $labels.instance }} runs on its old configuration, and may not start again on the new one."
          runbook_url: file:///usr/share/doc/storvigil/docs/runbooks.md#storvigilreloadfailed
