"""Certificates as `openssl x509 -req` issues them, with no key identifiers and no key usage."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from streams.admin.embedded_broker import HOST


class _Identity(NamedTuple):
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate


def write_minimal_certificates(directory):
    """Return PEM paths by name. A server's file contains its key and its chain."""
    authority = x509.BasicConstraints(ca=True, path_length=None)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))])
    other_host = x509.SubjectAlternativeName([x509.DNSName("other.example")])
    root = _issue_certificate("root", authority)
    intermediate = _issue_certificate("intermediate", authority, root)
    pems = {
        "root-ca": _encode_chain(root),
        "intermediate-ca": _encode_chain(intermediate),
        "unrelated-ca": _encode_chain(_issue_certificate("unrelated", authority)),
        "direct": _encode_server(_issue_certificate("server", loopback, root)),
        "chain": _encode_server(_issue_certificate("server", loopback, intermediate), intermediate),
        "wronghost": _encode_server(_issue_certificate("server", other_host, root)),
    }
    for name, pem in pems.items():
        (directory / f"{name}.pem").write_bytes(pem)
    return {name: str(directory / f"{name}.pem") for name in pems}


def _issue_certificate(common_name, extension, issuer=None):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
    builder = x509.CertificateBuilder(
        issuer_name=issuer.certificate.subject if issuer else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=1),
    ).add_extension(extension, critical=False)
    return _Identity(key, builder.sign(issuer.key if issuer else key, hashes.SHA256()))


def _encode_chain(*chain):
    return b"".join(
        identity.certificate.public_bytes(serialization.Encoding.PEM) for identity in chain
    )


def _encode_server(server, *issuers):
    key = server.key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return key + _encode_chain(server, *issuers)


SERVER_NAMES = ("direct", "chain", "wronghost")
TRUSTED_PAIRS = [("direct", "root-ca"), ("chain", "root-ca")]
"""`(server name, CA file name)` pairs."""
UNTRUSTED_PAIRS = [
    ("direct", "unrelated-ca"),
    ("wronghost", "root-ca"),
    ("chain", "intermediate-ca"),
]
