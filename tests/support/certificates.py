"""Self-signed certificates."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID
from yarl import URL


def write_certificate(folder, name="hooks.test", starts=None, days=90, passphrase=None):
    """Writes cert.pem and key.pem, good for the name and for 127.0.0.1. Gives the serial number."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    starts = starts or datetime.now(UTC) - timedelta(hours=1)
    names = x509.SubjectAlternativeName([x509.DNSName(name), x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(
            subject, subject, key.public_key(), x509.random_serial_number(), starts, starts + timedelta(days)
        )
        .add_extension(names, critical=False)
        .sign(key, hashes.SHA256())
    )
    lock = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock))
    return certificate.serial_number


def tls_settings(folder, more=""):
    files = f'certificate = "{folder}/cert.pem"\nkey = "{folder}/key.pem"'
    return f'[tls]\nlisten = "127.0.0.1:0"\n{files}\n{more}\n'


def trusting_anyone():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


async def served_serial(url, context=None, name="hooks.test"):
    _, writer = await asyncio.open_connection(
        "127.0.0.1", URL(url).port, ssl=context or trusting_anyone(), server_hostname=name
    )
    served = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
    writer.transport.abort()
    return x509.load_der_x509_certificate(served).serial_number
