# storvigil reads /etc/storvigil/storvigil.yaml, then conf.d/*.yaml beside it. Any other copy needs --config.
# It finds the usual etcd and Ceph installations with no settings. See storvigil.yaml(5).
# After a change: storvigil config && systemctl reload storvigil
#
# Remove the "#" in front of a setting to use it. Values are the defaults, down to "Examples".

# Where HTTP is served. An address beyond loopback needs `tls`, or `plaintext: true`.
#listen: [127.0.0.1:19926]
#plaintext: false

# Restart the agent after changing either of these.
#socket: /run/storvigil/agent.sock
#state_dir: /var/lib/storvigil

# How often each daemon is probed, and the silence after which it is Unresponsive.
#interval: 1s
#timeout: 3s

# The silence after which a daemon is Hung: if it uses no CPU, and however busy it is.
#hung_after: 30s
#busy_limit: 1h

# How often memory, devices, space, certificates and drift are checked, and how often ownership is in full.
#host_interval: 10s
#walk_interval: 1h

# How long a mgr, mds, rgw or mirror stays a target with no process and no enabled unit.
#retire_after: 1h

# false: look only where this file says.
#discover: true

# Targets that must exist, such as [osd.3, etcd].
#expect: []

# TARGET or TARGET/CHECK globs to leave out of node verdicts and alerts, such as ["osd.*/memory"].
#ignore: []

# true: correct the owners in the daemons' data, log, crash and run directories. Otherwise they are only reported.
#repair: false

#ceph:
#  socket_dirs: []            # admin sockets, besides those in the usual places
#  data_roots: []             # more directories laid out like /var/lib/ceph
#  allow_loop_devices: false
#  counters: false            # true: serve the daemons' own counters at /metrics/ceph
#  command: [ceph]            # what safe-to-stop runs, such as [cephadm, shell, --, ceph]

# Examples

# An etcd that is not found, or whose credentials are not.
#etcd:
#  - name: main
#    url: https://127.0.0.1:2379
#    ca_file: /etc/etcd/pki/ca.crt
#    cert_file: /etc/etcd/pki/client.crt
#    key_file: /etc/etcd/pki/client.key
#    desired_members: 3

# Other directories whose owner matters.
#directories:
#  - name: backups
#    path: /srv/etcd-backups
#    owner: etcd:etcd
#    repair: true

# TLS for every `listen` address. With client_ca_file, only clients with a certificate from that CA are admitted.
#tls:
#  cert_file: /etc/storvigil/server.crt
#  key_file: /etc/storvigil/server.key
#  client_ca_file: /etc/storvigil/clients.crt
