"""Reading the JSON document that a body carries, however it was wrapped."""

import re
import zlib
from typing import TypeVar
from urllib.parse import parse_qsl, unquote_to_bytes

import msgspec

from appliance.model.units import KIB, MIB, spell_size

T = TypeVar("T")

MAX_BODY_BYTES = 25 * MIB
# Up to this size a body is handled on the event loop; above it, in a thread.
SMALL_BODY_BYTES = 256 * KIB

_MAX_FORM_FIELDS = 1000
_UNQUOTE_BYTES = 64 * KIB
_ESCAPE = re.compile(rb"\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.", re.IGNORECASE)


class Unreadable(ValueError):
    """The body is not what its reader needs; the message says how."""


class TooLarge(Unreadable):
    pass


def inflate(body: bytes, limit: int = MAX_BODY_BYTES) -> bytes:
    """Undo gzip, up to the size limit."""
    inflater = zlib.decompressobj(wbits=zlib.MAX_WBITS | 32)
    try:
        content = inflater.decompress(body, limit + 1)
    except zlib.error as error:
        raise Unreadable(f"the body is marked as gzip but is not ({error})") from None
    if len(content) > limit:
        raise TooLarge(f"the body inflates to more than {spell_size(limit)}")
    if not inflater.eof or inflater.unused_data:
        raise Unreadable("the body is not one whole gzip stream")
    return content


def is_form(content_type: str, content: bytes) -> bool:
    # curl labels JSON as a form unless it is told otherwise.
    return "x-www-form-urlencoded" in content_type.lower() and content[:64].lstrip()[:1] not in b"{["


def document_of(content_type: str, content: bytes) -> bytes:
    """The JSON inside a body: a form's `payload` field, any other form as an object, else the body."""
    if not is_form(content_type, content):
        return content
    if content.startswith(b"payload=") and b"&" not in content:
        return _unquote(content, len(b"payload="))
    try:
        fields = dict(
            parse_qsl(
                content.decode(errors="replace"), keep_blank_values=True, max_num_fields=_MAX_FORM_FIELDS
            )
        )
    except ValueError:
        return content
    return fields["payload"].encode() if "payload" in fields else msgspec.json.encode(fields)


def _unquote(content: bytes, start: int) -> bytes:
    # In pieces, because unquoting makes an object per escape: 25 MiB at once would take 700 MB.
    pieces = []
    while start < len(content):
        end = start + _UNQUOTE_BYTES
        if end < len(content) and (escape := content.rfind(b"%", end - 2, end)) != -1:
            end = escape
        pieces.append(unquote_to_bytes(content[start:end].replace(b"+", b" ")))
        start = end
    return b"".join(pieces)


def read_document(document: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    try:
        try:
            return decoder.decode(document)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeDecodeError):
            return decoder.decode(_without_lone_surrogates(document))
    except msgspec.ValidationError as error:
        raise Unreadable(f"the body has an unexpected shape: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Unreadable(f"the body is not JSON ({error})") from None
    except RecursionError:
        raise Unreadable("the body is nested too deeply to read") from None


def _without_lone_surrogates(document: bytes) -> bytes:
    # JSON allows half an emoji, which senders make by cutting a title short; UTF-8 does not.
    text = document.decode("utf-8-sig", "replace").encode()
    return _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], text)


ANY_JSON: msgspec.json.Decoder[object] = msgspec.json.Decoder()
