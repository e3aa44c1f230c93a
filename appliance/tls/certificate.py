"""The certificate in use, and its replacement when its files change."""

import asyncio
import ssl
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, NoReturn

import structlog
from yarl import URL

from appliance.config.folder import DataFolder, file_mark
from appliance.config.sections.tls import Tls
from appliance.model.clock import Clock
from appliance.model.errors import UserError

log = structlog.get_logger()

POLL_SECONDS = 2
# Shares of a certificate's life. Past the second, its renewal has plainly failed.
RENEW_AT, OVERDUE_AT = 2 / 3, 9 / 10


class Files(NamedTuple):
    chain: Path
    key: Path

    @classmethod
    def of(cls, tls: Tls, folder: DataFolder) -> "Files":
        if tls.certificate:
            return cls(tls.certificate, tls.key or tls.certificate)
        # One file, so that a crash cannot part a chain from its key. A folder for each authority,
        # so that a test server's certificate is not kept after the move to a real one.
        file = folder.path / "tls" / str(URL(tls.acme_directory).raw_host) / f"{tls.domain}.pem"
        return cls(file, file)


@dataclass(frozen=True)
class Certificate:
    context: ssl.SSLContext
    names: list[str]
    starts: datetime
    ends: datetime

    @classmethod
    def load(cls, files: Files) -> "Certificate":
        from cryptography import x509

        def no_passphrase() -> NoReturn:
            raise UserError(f"{files.key} has a passphrase; remove it with `openssl pkey`")

        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.set_alpn_protocols(["http/1.1"])
        try:
            leaf = x509.load_pem_x509_certificates(files.chain.read_bytes())[0]
            # OpenSSL would not say which file it could not open.
            files.key.open().close()
            context.load_cert_chain(files.chain, files.key, no_passphrase)
        except ssl.SSLError:
            raise UserError(f"{files.key} does not hold the key of {files.chain}, in PEM form") from None
        except OSError as error:
            raise UserError(f"cannot read {error.filename}: {error.strerror}") from None
        except ValueError:
            raise UserError(f"{files.chain} holds no certificate in PEM form") from None
        names = [
            str(name.value)
            for extension in leaf.extensions
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for name in extension.value
        ]
        return cls(context, names, leaf.not_valid_before_utc, leaf.not_valid_after_utc)

    def is_past(self, share: float, now: float) -> bool:
        return now >= (self.starts + (self.ends - self.starts) * share).timestamp()

    def trouble(self, host: str | None, now: float) -> str | None:
        """Why senders that ask for this host reject it, or soon will."""
        if now < self.starts.timestamp():
            return f"the certificate is not valid until {self.starts:%Y-%m-%d %H:%M} UTC"
        if self.is_past(OVERDUE_AT, now):
            return (
                f"the certificate {'expired' if self.is_past(1, now) else 'expires'} on {self.ends:%Y-%m-%d}"
            )
        if host and {host, f"*.{host.partition('.')[2]}"}.isdisjoint(map(str.lower, self.names)):
            return f"the certificate is for {', '.join(self.names) or 'no name'}, not for {host}"
        return None


class CurrentCertificate:
    def __init__(self, tls: Tls, folder: DataFolder, clock: Clock) -> None:
        self.tls = tls
        self.certificate: Certificate | None = None
        # Why the files on disk are not the ones in use.
        self.error: str | None = None
        self._folder = folder
        self._clock = clock
        self._seen: object = None
        self._loading = asyncio.Lock()

    @property
    def files(self) -> Files:
        return Files.of(self.tls, self._folder)

    def context(self) -> ssl.SSLContext | None:
        return self.certificate.context if self.certificate else None

    async def changed(self) -> None:
        """Return once the files have changed, and been taken if they can be."""
        seen = self._seen
        while self._seen == seen:
            await self._clock.sleep(POLL_SECONDS)
            await self.refresh()

    async def refresh(self) -> None:
        """Take changed files if they can be used, or else keep the old certificate."""
        async with self._loading:
            files = self.files
            seen = await asyncio.to_thread(lambda: {file: file_mark(file) for file in files})
            if seen == self._seen:
                return
            self._seen = seen
            if self.tls.is_automatic and not seen[files.chain]:
                self.error = f"there is no certificate for {self.tls.domain} yet"
                return
            try:
                self.certificate, self.error = await asyncio.to_thread(Certificate.load, files), None
            except UserError as error:
                self.error = str(error)
                log.error("certificate not loaded", error=self.error)
            else:
                log.info("certificate loaded", names=self.certificate.names, ends=str(self.certificate.ends))
