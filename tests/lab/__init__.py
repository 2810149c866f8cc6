"""Real etcd and Ceph, and the tools to break them, for system tests, benchmarks and the demo: see docs/testing.md."""
from .agent import hook, storvigil
from .asok import SILENCE, VERSION, Raw, ask, ask_raw, osd_replies
from .ceph import CEPH_UID, Layout
from .devices import device_node
from .etcd import ETCD_UID, etcd_version
from .factory import Lab
from .kits import release
from .paths import SOURCE, binary
from .process import Process, children, family, is_alive, proc_status
from .replay import record
from .util import GIB, KIB, MIB, as_user, free_port, holds, in_parallel, run, wait_until
from .web import Metrics, listening, request
