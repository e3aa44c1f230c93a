"""How a delivery's headers and body lie in the `bodies` table.

One byte names the codec. Under codec 1, a zstd frame follows, which holds the headers as
a JSON list of pairs, a line feed, and the body. Codec 2 is the same frame, encrypted: four
bytes that name the key, a nonce of twelve, and what AES-256-GCM makes of the frame.

Frames refer to `packing.dictionary`, which zstd trained on made-up GitHub events. It holds
nobody's data, since erasure could not reach that. Stored bodies need it as it is, so a better one takes a
new codec.
"""

import hmac
import io
import os
import threading
from collections.abc import Iterable
from importlib.resources import files

import msgspec
import zstandard

from appliance.model.documents import MAX_BODY_BYTES, SMALL_BODY_BYTES, Unreadable

Headers = list[tuple[str, str]]

_PLAIN, SEALED = b"\x01", b"\x02"
KEY_ID_BYTES = 4
_NONCE_START = 1 + KEY_ID_BYTES
_NONCE_END = _NONCE_START + 12
# A damaged frame may claim any size.
_LARGEST_FRAME_BYTES = 4 * MAX_BODY_BYTES
_HEADERS = msgspec.json.Decoder(Headers)
# aiohttp gives well-known names as a subclass of str.
_encode_headers = msgspec.json.Encoder(enc_hook=str).encode
_LEVEL = 1
DICTIONARY = zstandard.ZstdCompressionDict((files("appliance.inbox") / "packing.dictionary").read_bytes())
DICTIONARY.precompute_compress(level=_LEVEL)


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
        self._compressor = zstandard.ZstdCompressor(_LEVEL, DICTIONARY, write_checksum=True)
        self._decompressor = zstandard.ZstdDecompressor(DICTIONARY)

    # Joining or splitting a large body would hold it in memory twice, so those are streamed.

    def compress(self, head: bytes, body: bytes) -> bytes:
        if len(body) <= SMALL_BODY_BYTES:
            return self._compressor.compress(head + body)
        stream = self._compressor.compressobj(size=len(head) + len(body))
        return b"".join((stream.compress(head), stream.compress(body), stream.flush()))

    def decompress(self, frame: bytes | memoryview) -> tuple[bytes, bytes]:
        size = zstandard.frame_content_size(frame)
        if size <= SMALL_BODY_BYTES:
            head, _, body = self._decompressor.decompress(frame).partition(b"\n")
            return head, body
        with io.BufferedReader(self._decompressor.stream_reader(frame)) as stream:
            head = stream.readline()
            # Asking for one byte more makes it go on to the checksum.
            body = stream.read(min(size, _LARGEST_FRAME_BYTES) - len(head) + 1)
        if len(head) + len(body) != size:
            raise zstandard.ZstdError("it is cut short")
        return head, body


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
        frame = self._codecs.compress(_encode_headers(headers) + b"\n", body)
        key = self._sealing
        return key.seal(frame) if key else _PLAIN + frame

    def unpack(self, packed: bytes) -> tuple[Headers, bytes]:
        frame = self._open(packed) if packed.startswith(SEALED) else memoryview(packed)[1:]
        try:
            headers, body = self._codecs.decompress(frame)
            return _HEADERS.decode(headers), body
        except (zstandard.ZstdError, msgspec.DecodeError) as error:
            raise Unreadable(f"the stored body is damaged ({error})") from None

    def _open(self, packed: bytes) -> bytes:
        key_id = packed[1:_NONCE_START]
        if key_id not in self.keys:
            raise Unreadable(f"the body is encrypted with key {key_id.hex()}, which is not in the settings")
        return self.keys[key_id].open(memoryview(packed))
