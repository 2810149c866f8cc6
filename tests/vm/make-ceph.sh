#!/bin/bash
# Runs inside the machine: a mon, and an OSD that ceph-volume puts on LVM on a loop device, under their packaged units.
set -euo pipefail

fsid=$(cat /proc/sys/kernel/random/uuid)
cat >/etc/ceph/ceph.conf <<END
[global]
fsid = $fsid
mon_host = [v2:127.0.0.1:3300]
public_addr = 127.0.0.1
cluster_addr = 127.0.0.1
ms_bind_msgr1 = false
auth_cluster_required = none
auth_service_required = none
auth_client_required = none
osd_pool_default_size = 1
osd_memory_target = 2147483648
bluestore_fsck_on_mkfs = false
END

monmaptool --create --fsid "$fsid" --addv n1 '[v2:127.0.0.1:3300]' /tmp/monmap
install -d -o ceph -g ceph /var/lib/ceph/mon/ceph-n1
ceph-mon --mkfs --id n1 --monmap /tmp/monmap --setuser ceph --setgroup ceph
systemctl enable --now ceph-mon@n1

cat >/etc/systemd/system/osd-disk.service <<END
[Unit]
Before=ceph-volume@.service ceph-osd@0.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=losetup /dev/loop7 /srv/osd.img
[Install]
WantedBy=multi-user.target
END
fallocate -l 2G /srv/osd.img
systemctl enable --now osd-disk
vgcreate ceph-lab /dev/loop7
lvcreate -l 100%FREE -n osd-block ceph-lab
ceph-authtool --create-keyring /var/lib/ceph/bootstrap-osd/ceph.keyring --gen-key -n client.bootstrap-osd
ceph-volume lvm create --data ceph-lab/osd-block
