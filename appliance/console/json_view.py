"""JSON laid out for reading. It goes token by token, so the start of a huge body will do."""

import re
from html import escape

from markupsafe import Markup

from appliance.model.text import printable

_TOKEN = re.compile(
    r"""(?P<text>"(?:[^"\\]++|\\.?)*+"?)(?P<colon>\s*+:)?
    |(?P<empty>\{\s*+\}|\[\s*+\])|(?P<open>[{\[])|(?P<close>[}\]])|(?P<comma>,)
    |(?P<word>[^\s"{}\[\],]++)""",
    re.VERBOSE | re.DOTALL,
)
_DEEPEST_INDENT = 20
# Browsers slow down with many elements, so whatever follows is shown as it came.
_MOST_TOKENS = 20_000


def highlighted(text: str) -> Markup:
    """Only white space changes: numbers, escapes and the order of keys stay as they were sent."""
    if not text.lstrip().startswith(("{", "[")):
        return Markup(_escaped(text))
    pieces, depth = [], 0
    for count, token in enumerate(_TOKEN.finditer(text)):
        if count == _MOST_TOKENS:
            pieces.append(_escaped(text[token.start() :]))
            break
        match token.lastgroup:
            case "colon":
                pieces.append(f'<span class="key">{_escaped(token["text"])}</span>: ')
            case "text" | "word" as kind:
                pieces.append(f'<span class="{kind}">{_escaped(token[0])}</span>')
            case "empty":
                pieces.append(token[0][0] + token[0][-1])
            case "close":
                depth = max(depth - 1, 0)
                pieces.append(_new_line(depth) + token[0])
            case kind:
                depth += kind == "open"
                pieces.append(token[0] + _new_line(depth))
    return Markup("".join(pieces))


def _new_line(depth: int) -> str:
    return "\n" + "  " * min(depth, _DEEPEST_INDENT)


def _escaped(text: str) -> str:
    return escape(printable(text), quote=False)
