"""A backup's file: a tar archive under zstd, whose checksum covers all of it.

backup.json      when it was taken, by which version, and which keys it leaves out
hookstead.toml
data/…           secrets, certificates from ACME, and admin.token
beside/…         what the settings name next to themselves, when they lie outside the data folder
elsewhere/…      other secret files, by their whole path
hookstead.db
"""

import os
import shutil
import tarfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path, PurePosixPath

import msgspec
import zstandard
from msgspec import Struct

from appliance.config.folder import DataFolder
from appliance.config.load import secrets_in
from appliance.config.settings import Settings
from appliance.model.errors import UserError
from appliance.model.units import MIB

MANIFEST, SETTINGS, DATABASE = "backup.json", "hookstead.toml", "hookstead.db"
DATA, BESIDE, ELSEWHERE = "data", "beside", "elsewhere"
CHUNK_BYTES = MIB
LARGEST_SCRIPT_BYTES = MIB


class Manifest(Struct):
    taken_at: datetime
    version: str
    # Encryption keys and systemd's credentials. They are kept apart from the data on purpose.
    left_out: list[str]


def gather(folder: DataFolder, settings: Settings) -> tuple[dict[str, Path], list[str]]:
    """The files that go with the database, by their names in the archive; and those that must not."""
    beside = folder.settings_file.parent
    named = {secret.file for secret in secrets_in(settings) if secret.file}
    keys = {secret.file.resolve() for secret in secrets_in(settings.encryption) if secret.file}
    credentials = os.environ.get("CREDENTIALS_DIRECTORY")
    left_out = keys | {file.resolve() for file in named if credentials and file.is_relative_to(credentials)}
    commands = [route.command for route in settings.routes.values()] + [settings.backup.ship]
    scripts = {
        script
        for command in commands
        if command
        and (script := Path(os.path.normpath(beside / command[0]))).is_relative_to(beside)
        and script.is_file()
        and script.stat().st_size <= LARGEST_SCRIPT_BYTES
    }
    kept = [file for place in (folder.secrets, folder.path / "tls") for file in place.rglob("*")]
    files = {SETTINGS: folder.settings_file}
    for file in sorted({folder.admin_token, *kept, *named, *scripts}):
        if file.is_file() and file.resolve() not in left_out:
            plain = Path(os.path.normpath(file))
            roots = {DATA: folder.path, BESIDE: beside, ELSEWHERE: Path("/")}
            part = next(part for part, root in roots.items() if plain.is_relative_to(root))
            files[f"{part}/{plain.relative_to(roots[part])}"] = file
    return files, sorted(map(str, left_out))


def pack(manifest: Manifest, files: dict[str, Path]) -> Iterator[bytes]:
    """The archive, a piece at a time. `tarfile` would write a whole database without once returning."""
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True).compressobj()
    yield from map(compressor.compress, _tar(manifest, files))
    yield compressor.flush()


def _tar(manifest: Manifest, files: dict[str, Path]) -> Iterator[bytes]:
    def header(name: str, size: int, mode: int = 0) -> bytes:
        member = tarfile.TarInfo(name)
        member.size, member.mode, member.mtime = (
            size,
            0o600 | mode & 0o100,
            int(manifest.taken_at.timestamp()),
        )
        return member.tobuf()

    def padding(size: int) -> bytes:
        return bytes(-size % tarfile.BLOCKSIZE)

    described = msgspec.json.format(msgspec.json.encode(manifest))
    yield header(MANIFEST, len(described)) + described + padding(len(described))
    for name, path in files.items():
        with path.open("rb") as file:
            found = os.fstat(file.fileno())
            yield header(name, found.st_size, found.st_mode)
            while chunk := file.read(min(CHUNK_BYTES, found.st_size - file.tell())):
                yield chunk
            if file.tell() != found.st_size:
                raise UserError(f"{path} changed while it was being backed up")
        yield padding(found.st_size)
    yield bytes(2 * tarfile.BLOCKSIZE)


def unpack(backup: Path, into: Path) -> Manifest:
    """Write out all the files, or raise if the archive is not whole."""
    try:
        with zstandard.open(backup, "rb") as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                _extract(archive, member, into)
            # The checksum is tested only at the very end.
            while stream.read(CHUNK_BYTES):
                pass
        if not (into / DATABASE).exists() or not (into / SETTINGS).exists():
            raise ValueError("it lacks the database or the settings")
        return msgspec.json.decode((into / MANIFEST).read_bytes(), type=Manifest)
    except (zstandard.ZstdError, tarfile.TarError, ValueError, FileNotFoundError) as error:
        raise UserError(f"{backup} is damaged, cut short or not a Hookstead backup ({error})") from None


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, into: Path) -> None:
    parts = PurePosixPath(member.name).parts
    expected = (DATA, BESIDE, ELSEWHERE) if len(parts) > 1 else (MANIFEST, SETTINGS, DATABASE)
    content = archive.extractfile(member) if member.isfile() else None
    if not content or not parts or parts[0] not in expected or ".." in parts:
        raise ValueError(f"it holds {member.name!r}")
    target = into.joinpath(*parts)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.touch(mode=0o600 | member.mode & 0o100)
    with target.open("wb") as file:
        shutil.copyfileobj(content, file, CHUNK_BYTES)
