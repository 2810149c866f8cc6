"""Certificates for tests."""
import dataclasses
import datetime
import ipaddress
import os
import ssl
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

USAGES = {"server": ExtendedKeyUsageOID.SERVER_AUTH, "client": ExtendedKeyUsageOID.CLIENT_AUTH}


@dataclasses.dataclass
class Pair:
    cert: Path
    key: Path


def _subject(cn):
    names = {NameOID.ORGANIZATION_NAME: "storvigil lab", NameOID.COMMON_NAME: cn}
    return x509.Name([x509.NameAttribute(oid, value) for oid, value in names.items() if value])


def _alternative_name(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _write(path, data, mode, uid):
    fresh = path.with_name(path.name + ".new")
    fresh.write_bytes(data)
    fresh.chmod(mode)
    os.chown(fresh, uid, uid)
    fresh.rename(path)


class Authority:
    """A CA, whose certificate is the file `cert`. `days` is a validity: (from, until) in days from now."""

    def __init__(self, directory, name="ca", days=(-1, 3650)):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self._key, self._name = ec.generate_private_key(ec.SECP256R1()), _subject(f"{name} {os.urandom(4).hex()}")
        self.cert = self._sign(name, self._name, self._key, days, [x509.BasicConstraints(True, None)], 0).cert

    def issue(self, name, cn=None, usages=("server", "client"), hosts=("localhost", "127.0.0.1", "::1"),
              days=(-1, 365), uid=0, use_rsa=False):
        """Writes NAME.crt and NAME.key, replacing earlier ones. There is no common name unless `cn` gives one."""
        key = rsa.generate_private_key(65537, 2048) if use_rsa else ec.generate_private_key(ec.SECP256R1())
        extensions = [x509.BasicConstraints(False, None)]
        if usages:
            extensions.append(x509.ExtendedKeyUsage([USAGES[usage] for usage in usages]))
        if hosts:
            extensions.append(x509.SubjectAlternativeName(map(_alternative_name, hosts)))
        return self._sign(name, _subject(cn), key, days, extensions, uid)

    def _sign(self, name, subject, key, days, extensions, uid):
        start, end = (datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(day) for day in days)
        builder = (x509.CertificateBuilder().subject_name(subject).issuer_name(self._name).public_key(key.public_key())
                   .serial_number(x509.random_serial_number()).not_valid_before(start).not_valid_after(end))
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        pair = Pair(self.directory / f"{name}.crt", self.directory / f"{name}.key")
        pem = serialization.Encoding.PEM
        _write(pair.key, key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL,
                                           serialization.NoEncryption()), 0o600, uid)
        _write(pair.cert, builder.sign(self._key, hashes.SHA256()).public_bytes(pem), 0o644, uid)
        return pair

    def client_context(self, pair=None):
        context = ssl.create_default_context(cafile=self.cert)
        if pair:
            context.load_cert_chain(pair.cert, pair.key)
        return context
