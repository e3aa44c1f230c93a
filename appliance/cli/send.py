"""`hookstead send`"""

import json
import sys
import time
from pathlib import Path
from typing import Annotated
from urllib.request import Request

from cyclopts import Parameter
from multidict import CIMultiDict

from appliance.cli.client import exchange, message_of, running_url
from appliance.cli.options import LOCAL, Local
from appliance.cli.output import say
from appliance.config.load import load_settings
from appliance.config.suggest import unknown
from appliance.config.values import WebUrl
from appliance.model.errors import UserError
from appliance.model.text import one_line


def send(
    source: str | None = None,
    file: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None,
    *,
    event: str | None = None,
    url: str | None = None,
    where: Local = LOCAL,
) -> None:
    """Sign a file or a built-in sample as the source's sender would, and post it.

    Parameters
    ----------
    source
        May be left out while there is only one.
    file
        The body, or - for standard input.
    event
        The event's name. With a file, only for senders that give it in a header.
    url
        Where to post, if not to the server on this machine.
    """
    folder = where.folder()
    sources = load_settings(folder.settings_file).sources
    if source and source not in sources and file is None and (source == "-" or Path(source).is_file()):
        file, source = Path(source), None
    if source is None and len(sources) > 1:
        raise UserError(f"say which source: {', '.join(sources)}")
    source = source or next(iter(sources))
    if source not in sources:
        raise UserError(unknown("source", source, sources))
    body = None if file is None else sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
    provider, now = sources[source].sender(), time.time()
    sample = provider.sample(event, body, now)
    headers = sample.headers | provider.sign(CIMultiDict(sample.headers), sample.body, now)
    try:
        target = WebUrl.parse(url) if url else f"{running_url(folder, 'public')}/hooks/{source}"
        status, answer = exchange(Request(target, sample.body, headers, method="POST"))
    except ValueError as error:
        raise UserError(f"cannot make that request: {error}") from None
    if status >= 300:
        raise UserError(f"refused with {status}: {message_of(status, answer)}")
    stored = json.loads(answer) if answer.startswith(b'{"message":"ok","id"') else None
    if not stored:
        say(f"Answered with {status}" + (f": {one_line(answer.decode(errors='replace'))}" if answer else "."))
    else:
        fate = "A repeat of" if stored["duplicate"] else "Stored as"
        say(f"{fate} delivery {stored['id']}. See it with: hookstead deliveries show {stored['id']}")
