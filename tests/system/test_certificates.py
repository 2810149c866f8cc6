"""The `certificates` check."""
import datetime
import os

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from lab import free_port

EXPIRY = "storvigil_certificate_expiry_timestamp_seconds"
PEM, FORMAT = serialization.Encoding.PEM, serialization.PrivateFormat


class Certificate:
    """Any link of a chain. `days` is its validity, in days from now."""

    def __init__(self, name, issuer=None, days=(-1, 365), key=None):
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        issuer = issuer or self
        start, end = (datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(day) for day in days)
        self.end = end.replace(microsecond=0)
        self.pem = (x509.CertificateBuilder(issuer.name, self.name, self.key.public_key(), x509.random_serial_number())
                    .not_valid_before(start).not_valid_after(end).sign(issuer.key, hashes.SHA256()).public_bytes(PEM))

    def key_pem(self, form=FORMAT.PKCS8, encryption=serialization.NoEncryption()):
        return self.key.private_bytes(PEM, form, encryption)


def entry_with_files(lab):
    """An etcd known only by its URL, where nothing listens."""
    return {"name": "a", "url": f"https://127.0.0.1:{free_port()}", "ca_file": lab.dir / "ca.crt",
            "cert_file": lab.dir / "client.crt", "key_file": lab.dir / "client.key"}


def install(lab, authorities, chain, key=None):
    (lab.dir / "ca.crt").write_bytes(b"".join(each.pem for each in authorities))
    (lab.dir / "client.crt").write_bytes(b"".join(each.pem for each in chain))
    (lab.dir / "client.key").write_bytes(chain[0].key_pem() if key is None else key)


def assert_verdict(lab, reason, text="", **options):
    agent = lab.agent(config={"etcd": [entry_with_files(lab)]}, start=False, **options)
    check = agent.cli_json("check")["targets"][0]["checks"]["certificates"]
    assert check["reason"] == reason and text in check["message"], check


ROOT = Certificate("root", days=(-900, 900))
OLD_ROOT = Certificate("old root", days=(-900, -1))
LEAF = Certificate("leaf", ROOT)
MIDDLE, OLD_MIDDLE = Certificate("middle", ROOT), Certificate("old middle", ROOT, (-900, -1))
ROOT_BEFORE_RENEWAL = Certificate("root", days=(-900, -1), key=ROOT.key)
TWIN = Certificate("twin", MIDDLE)
MIDDLE_BY_TWIN = Certificate("middle", TWIN, key=MIDDLE.key)


@pytest.mark.parametrize("authorities, chain, reason, text", [
    ([OLD_ROOT, ROOT], [LEAF], "Valid", "client.crt"),
    ([ROOT_BEFORE_RENEWAL, ROOT], [LEAF], "Valid", ""),
    ([ROOT, Certificate("next root", days=(5, 9000))], [LEAF], "Valid", ""),
    ([ROOT], [LEAF, OLD_MIDDLE, ROOT_BEFORE_RENEWAL], "Valid", ""),
    ([ROOT], [Certificate("leaf", MIDDLE), MIDDLE], "Valid", ""),
    ([ROOT], [Certificate("leaf", MIDDLE), MIDDLE_BY_TWIN, TWIN], "Valid", ""),
    ([ROOT], [Certificate("leaf", ROOT, (-1, 2900000))], "Valid", "ca.crt"),
    ([ROOT], [Certificate("leaf", OLD_MIDDLE), OLD_MIDDLE], "Expired", "CN=old middle"),
    ([OLD_ROOT, ROOT], [Certificate("leaf", OLD_ROOT)], "Expired", "CN=old root"),
    ([OLD_ROOT], [LEAF], "Expired", "ca.crt"),
    ([ROOT], [Certificate("self-signed", days=(-9, -1))], "Expired", "client.crt"),
    ([ROOT], [Certificate("leaf", ROOT, (-340, 25.5))], "Expiring", "in 25d"),
    ([ROOT], [Certificate("leaf", ROOT, (1, 365))], "NotYetValid", "clock"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_only_certificates_that_are_relied_on_count(lab, authorities, chain, reason, text):
    install(lab, authorities, chain)
    assert_verdict(lab, reason, text)


@pytest.mark.parametrize("generate, form", [
    (lambda: rsa.generate_private_key(65537, 2048), FORMAT.TraditionalOpenSSL),
    (lambda: rsa.generate_private_key(65537, 2048), FORMAT.PKCS8),
    (lambda: ec.generate_private_key(ec.SECP384R1()), FORMAT.TraditionalOpenSSL),
    (ed25519.Ed25519PrivateKey.generate, FORMAT.PKCS8),
])
def test_keys_of_each_kind_are_matched(lab, generate, form):
    leaf, other = (Certificate("leaf", ROOT, key=generate()) for _ in range(2))
    install(lab, [ROOT], [leaf], leaf.key_pem(form))
    assert_verdict(lab, "Valid")
    install(lab, [ROOT], [leaf], other.key_pem(form))
    assert_verdict(lab, "KeyMismatch", "client.key")


def test_pem_as_people_keep_it(lab):
    install(lab, [ROOT], [LEAF])
    both = b"\xef\xbb\xbf# issued by hand\n" + LEAF.pem + b"\nBag Attributes\n" + LEAF.key_pem()
    for name in ("client.crt", "client.key"):
        (lab.dir / name).write_bytes(both.replace(b"\n", b"\r\n"))
    assert_verdict(lab, "Valid")


@pytest.mark.parametrize("name, spoil, text", [
    ("client.crt", lambda path: path.write_bytes(b""), "no certificate"),
    ("client.crt", lambda path: path.write_bytes(LEAF.pem[:200]), "no certificate"),
    ("ca.crt", lambda path: os.truncate(path, 1 << 40), "larger than"),
    ("ca.crt", lambda path: (path.unlink(), os.mkfifo(path)), "cannot read"),
    ("client.key", lambda path: path.write_bytes(b""), "private key"),
    ("client.key", lambda path: path.write_bytes(LEAF.key_pem(encryption=serialization.BestAvailableEncryption(b"x"))),
     "unencrypted"),
    ("client.key", lambda path: path.chmod(0o600), "as root"),
])
def test_what_cannot_be_read_is_unknown(lab, name, spoil, text):
    install(lab, [ROOT], [LEAF])
    spoil(lab.dir / name)
    assert_verdict(lab, "Unreadable", text, uid=1000)


def test_files_that_come_late_expire_and_are_rotated(lab):
    agent = lab.agent(config={"etcd": [entry_with_files(lab)]})
    assert agent.wait_reason("etcd.a", "certificates", "Unreadable", message="does not exist")["level"] == "unknown"
    brief = Certificate("leaf", ROOT, (-1, 3 / 86400))
    install(lab, [ROOT], [brief])
    agent.wait_reason("etcd.a", "certificates", "Expired", message=f"client.crt expired at {brief.end:%FT%TZ}")
    install(lab, [ROOT], [LEAF])
    agent.wait_reason("etcd.a", "certificates", "Valid")
    assert {labels["role"]: value for labels, value in agent.metrics().find(EXPIRY, target="etcd.a")} == {
        "client": LEAF.end.timestamp(), "client_ca": ROOT.end.timestamp()}
    agent.promtool()


def test_etcds_own_files_are_found_and_read_only_when_they_change(lab):
    lab.mount("-t", "tmpfs", "-o", "strictatime,mode=755", "tmpfs", lab.dir)
    cluster = lab.etcd(tls=True)
    agent = lab.agent(cluster)
    agent.wait_for(lambda: len(agent.metrics().find(EXPIRY)) == 6, "measure all six roles")
    agent.wait_reason("etcd.m0", "certificates", "Valid")

    def stays_unread():
        before = cluster[0].peer.key.stat().st_atime_ns
        assert agent.reasons_during(1, "etcd.m0", "certificates") == {"Valid"}
        return cluster[0].peer.key.stat().st_atime_ns == before

    agent.wait_for(stays_unread, "leave unchanged files unread")
    cluster.ca.issue("m0-peer", days=(-360, 5), uid=cluster.uid)
    agent.wait_reason("etcd.m0", "certificates", "Expiring", message=f"peer certificate {cluster[0].peer.cert}")


def test_an_etcd_without_tls_has_no_such_check(lab):
    assert "certificates" not in lab.agent(lab.etcd(), start=False).cli_json("check")["targets"][0]["checks"]
