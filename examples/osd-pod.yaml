# An OSD in a pod that you manage yourself, with storvigil's probes. Run copy-hook on the node first.
# Copy the probes and the two storvigil volumes into your own manifest; Rook does not allow that.
apiVersion: v1
kind: Pod
metadata:
  name: ceph-osd-3
spec:
  nodeName: n1
  hostNetwork: true
  containers:
    - name: osd
      image: quay.io/ceph/ceph:v18
      command: [ceph-osd, --foreground, --id, "3", --setuser, ceph, --setgroup, ceph]
      securityContext: {privileged: true}
      # `live`, never `ready`: a failed startup probe kills, and an OSD may take hours to be ready.
      # The delay lets the agent find the new process, so that the last one's Down is not held against it.
      startupProbe:
        exec:
          command: [/opt/storvigil/storvigil-probe, live, osd.3]
        initialDelaySeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      livenessProbe:
        exec:
          command: [/opt/storvigil/storvigil-probe, live, osd.3]
        timeoutSeconds: 5
      volumeMounts:
        - {name: storvigil-hook, mountPath: /opt/storvigil, readOnly: true}
        - {name: storvigil-socket, mountPath: /run/storvigil, readOnly: true}
        - {name: config, mountPath: /etc/ceph, readOnly: true}
        - {name: data, mountPath: /var/lib/ceph/osd/ceph-3}
        - {name: sockets, mountPath: /run/ceph}
        - {name: devices, mountPath: /dev}
  volumes:
    - name: storvigil-hook
      hostPath: {path: /opt/storvigil, type: Directory}
    # /run is empty after a reboot, until the agent starts, and for good once it is removed.
    - name: storvigil-socket
      hostPath: {path: /run/storvigil, type: DirectoryOrCreate}
    - name: config
      hostPath: {path: /etc/ceph, type: Directory}
    - name: data
      hostPath: {path: /var/lib/ceph/osd/ceph-3, type: Directory}
    - name: sockets
      hostPath: {path: /run/ceph, type: DirectoryOrCreate}
    - name: devices
      hostPath: {path: /dev, type: Directory}
