"""A small filesystem that only this test and its Hookstead can see, and that goes when they do."""

import asyncio
import errno
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from tests.support.process import ROOT, Process


class SmallDisk:
    def __init__(self, process, holder_pid):
        self.process = process
        # The data folder as the process sees it. Outside, its path still shows the files that we put there.
        self.folder = Path(f"/proc/{holder_pid}/root{process.folder.path}")
        self._wrapper = (
            *("nsenter", f"--target={holder_pid}", "--user", "--mount", "--preserve-credentials"),
            f"--wd={ROOT}",
        )

    async def start(self):
        await self.process.start(wrapper=self._wrapper)

    def fill(self, leaving=0):
        assert shutil.disk_usage(self.folder).total <= 2**30, "this is not the small filesystem"
        with (self.folder / "filler").open("ab", buffering=0) as filler:
            try:
                while shutil.disk_usage(self.folder).free > leaving:
                    filler.write(bytes(2**16))
            except OSError as error:
                assert error.errno == errno.ENOSPC

    def empty(self):
        (self.folder / "filler").unlink()


@asynccontextmanager
async def small_disk(path, settings="", megabytes=96):
    process = Process(path, settings)
    process.folder.admin_token.write_text("a token known on both sides of the mount")
    script = f'mount -t tmpfs -o size={megabytes}m,mode=700 none "$0" && echo mounted && read nothing'
    holder = await asyncio.create_subprocess_exec(
        *("unshare", "--map-root-user", "--mount", "sh", "-c", script, path),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        if not await holder.stdout.readline():
            pytest.skip("this user may not mount a filesystem in a namespace of their own")
        disk = SmallDisk(process, holder.pid)
        for file in path.iterdir():
            shutil.copy(file, disk.folder)
        await disk.start()
        yield disk
    finally:
        await process.kill()
        await holder.communicate(b"")
