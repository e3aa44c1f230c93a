"""How a delivery's headers and body lie in the `bodies` table.

One byte names the codec. Under codec 1, a zstd frame follows, which holds the headers as
a JSON list of pairs, a line feed, and the body.
"""

import threading

import msgspec
import zstandard

from appliance.model.documents import Unreadable

Headers = list[tuple[str, str]]

_ZSTD = b"\x01"
_HEADERS = msgspec.json.Decoder(Headers)


class _Codecs(threading.local):
    """A zstd context must stay with one thread."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


class Packer:
    def __init__(self) -> None:
        self._codecs = _Codecs()

    def pack(self, headers: Headers, body: bytes) -> bytes:
        return _ZSTD + self._codecs.compress(b"\n".join((msgspec.json.encode(headers), body)))

    def unpack(self, packed: bytes) -> tuple[Headers, bytes]:
        try:
            headers, _, body = self._codecs.decompress(packed[1:]).partition(b"\n")
            return _HEADERS.decode(headers), body
        except (zstandard.ZstdError, msgspec.DecodeError) as error:
            raise Unreadable(f"the stored body is damaged ({error})") from None
