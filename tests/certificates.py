"""A root, an intermediate and a server's certificate for 127.0.0.1."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from types import SimpleNamespace

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def issue_chain(folder):
    """The leaf's file holds its key too."""
    folder.mkdir()
    now, issuer = datetime.now(UTC), None
    for name in ("root", "intermediate", "leaf"):
        key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
        issuer = issuer or (subject, key)
        certificate = (
            x509.CertificateBuilder(issuer[0], subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
            .add_extension(x509.BasicConstraints(name != "leaf", None), True)
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
            .sign(issuer[1], hashes.SHA256())
        )
        private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) * (name == "leaf")
        (folder / name).write_bytes(certificate.public_bytes(Encoding.PEM) + private)
        issuer = (subject, key)
    return SimpleNamespace(intermediate=folder / "intermediate", leaf=folder / "leaf")
