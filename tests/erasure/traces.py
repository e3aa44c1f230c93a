"""Looking for text in a database's files, as someone with the disk would."""

import asyncio
import re
from contextlib import suppress

import zstandard

from appliance.inbox.packing import DICTIONARY
from appliance.store.connection import database_files


async def traces_of(hookstead, pattern):
    """Every match in the files' bytes, in any zstd frame that lies whole in them, or in any stored value."""
    # A child reads them: closing a descriptor on the database here would drop the server's locks.
    reader = await asyncio.create_subprocess_exec(
        "cat", *database_files(hookstead.folder.database), stdout=asyncio.subprocess.PIPE
    )
    haystacks = [(await reader.communicate())[0]]
    for (table,) in await hookstead.sql("SELECT name FROM sqlite_schema WHERE type = 'table'"):
        rows = await hookstead.sql(f"SELECT * FROM {table}")
        haystacks += [value for row in rows for value in row if isinstance(value, bytes)]
    for haystack in haystacks[:]:
        for frame in re.finditer(re.escape(zstandard.FRAME_HEADER), haystack):
            with suppress(zstandard.ZstdError):
                rest = haystack[frame.start() : frame.start() + 2**17]
                haystacks.append(zstandard.ZstdDecompressor(DICTIONARY).decompressobj().decompress(rest))
    return {found.lower() for one in haystacks for found in re.findall(pattern.encode(), one, re.IGNORECASE)}
