"""Ending the commands that outlived a killed server, before their tasks run again."""

import asyncio
import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import structlog

log = structlog.get_logger()

_TASK_VARIABLE = re.compile(rb"(?:^|\0)HOOKSTEAD_TASK=(\d+)\0")
_LOOKS = 40


def instance_mark(folder: Path) -> dict[str, str]:
    """For the environment of our commands. `listen`, and a copy of the folder, have the same task ids."""
    found = folder.stat()
    return {"HOOKSTEAD_INSTANCE": f"{found.st_dev}-{found.st_ino}"}


async def end_survivors(folder: Path, task_ids: set[int]) -> None:
    """They are known by their environment: a recorded process id could be another program's by now."""
    for _ in range(_LOOKS if task_ids else 0):
        groups = await asyncio.to_thread(_groups_running, folder, task_ids)
        if not groups:
            return
        for group in groups:
            log.warning("ending a command that outlived the last run", process_group=group)
            with suppress(OSError):
                os.killpg(group, signal.SIGKILL)
        await asyncio.sleep(0.05)


def _groups_running(folder: Path, task_ids: set[int]) -> set[int]:
    mark = {f"{name}={value}".encode() for name, value in instance_mark(folder).items()}
    groups = set()
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            variables = environment.read_bytes()
            found = _TASK_VARIABLE.search(variables)
            if found and int(found[1]) in task_ids and mark.issubset(variables.split(b"\0")):
                groups.add(os.getpgid(int(environment.parent.name)))
    return groups - {os.getpgrp()}
