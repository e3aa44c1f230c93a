import asyncio
import os

import pytest


@pytest.fixture
async def pipe(tmp_path):
    """A named pipe, through which a command says how far it has come."""
    path = tmp_path / "pipe"
    os.mkfifo(path)
    reader = asyncio.StreamReader()
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), path.open("r+b", 0)
    )
    reader.path = path
    yield reader
    transport.close()
