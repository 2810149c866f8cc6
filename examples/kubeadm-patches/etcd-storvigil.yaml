# A kubeadm patch: storvigil decides when the kubelet restarts etcd. Run copy-hook on the node first.
# kubeadm's timings and its readiness probe stay. The file's name must start with "etcd".
spec:
  containers:
    - name: etcd
      # `live` here too: a failed startup probe kills, and a member that waits for a quorum is not ready.
      startupProbe:
        httpGet: null
        exec:
          command: [/opt/storvigil/storvigil-probe, live, etcd]
      livenessProbe:
        httpGet: null
        exec:
          command: [/opt/storvigil/storvigil-probe, live, etcd]
      volumeMounts:
        - {name: storvigil-hook, mountPath: /opt/storvigil, readOnly: true}
        - {name: storvigil-socket, mountPath: /run/storvigil, readOnly: true}
  volumes:
    - name: storvigil-hook
      hostPath: {path: /opt/storvigil, type: Directory}
    # /run is empty after a reboot, until the agent starts, and for good once it is removed.
    - name: storvigil-socket
      hostPath: {path: /run/storvigil, type: DirectoryOrCreate}
