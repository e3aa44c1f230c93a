"""How a delivery's headers and body lie in the `bodies` table.

One byte names the codec. Under codec 1, a zstd frame follows, which holds the headers as
a JSON list of pairs, a line feed, and the body. Codec 2 is the same frame, encrypted: four
bytes that name the key, a nonce of twelve, and what AES-256-GCM makes of the frame.
"""

import hmac
import os
import threading
from collections.abc import Iterable

import msgspec
import zstandard

from appliance.model.documents import Unreadable

Headers = list[tuple[str, str]]

_PLAIN, SEALED = b"\x01", b"\x02"
KEY_ID_BYTES = 4
_NONCE_START = 1 + KEY_ID_BYTES
_NONCE_END = _NONCE_START + 12
_HEADERS = msgspec.json.Decoder(Headers)


class Key:
    def __init__(self, secret: str) -> None:
        # Imported here, since most instances have no key and need not spend the memory.
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        material = secret.strip().encode()
        self.id = hmac.digest(material, b"hookstead key id", "sha256")[:KEY_ID_BYTES]
        self._cipher = AESGCM(hmac.digest(material, b"hookstead bodies", "sha256"))

    def seal(self, frame: bytes) -> bytes:
        nonce = os.urandom(_NONCE_END - _NONCE_START)
        return b"".join((SEALED, self.id, nonce, self._cipher.encrypt(nonce, frame, None)))

    def open(self, packed: memoryview) -> bytes:
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(packed[_NONCE_START:_NONCE_END], packed[_NONCE_END:], None)
        except (InvalidTag, ValueError):
            raise Unreadable("the stored body is damaged (it fails its authentication)") from None


class _Codecs(threading.local):
    """A zstd context must stay with one thread."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


class Packer:
    def __init__(self) -> None:
        # Every key given so far: one that leaves the settings by mistake still reads its bodies.
        self.keys: dict[bytes, Key] = {}
        self._sealing: Key | None = None
        self._codecs = _Codecs()

    def use_keys(self, sealing: Key | None, reading: Iterable[Key]) -> None:
        self.keys |= {key.id: key for key in (sealing, *reading) if key}
        self._sealing = sealing

    def pack(self, headers: Headers, body: bytes) -> bytes:
        frame = self._codecs.compress(b"\n".join((msgspec.json.encode(headers), body)))
        key = self._sealing
        return key.seal(frame) if key else _PLAIN + frame

    def unpack(self, packed: bytes) -> tuple[Headers, bytes]:
        frame = self._open(packed) if packed.startswith(SEALED) else memoryview(packed)[1:]
        try:
            headers, _, body = self._codecs.decompress(frame).partition(b"\n")
            return _HEADERS.decode(headers), body
        except (zstandard.ZstdError, msgspec.DecodeError) as error:
            raise Unreadable(f"the stored body is damaged ({error})") from None

    def _open(self, packed: bytes) -> bytes:
        key_id = packed[1:_NONCE_START]
        if key_id not in self.keys:
            raise Unreadable(f"the body is encrypted with key {key_id.hex()}, which is not in the settings")
        return self.keys[key_id].open(memoryview(packed))
