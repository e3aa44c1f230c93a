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


async def end_survivors(task_ids: set[int]) -> None:
    """They are known by their environment: a recorded process id could be another program's by now."""
    for _ in range(_LOOKS if task_ids else 0):
        groups = await asyncio.to_thread(_groups_running, task_ids)
        if not groups:
            return
        for group in groups:
            log.warning("ending a command that outlived the last run", process_group=group)
            with suppress(OSError):
                os.killpg(group, signal.SIGKILL)
        await asyncio.sleep(0.05)


def _groups_running(task_ids: set[int]) -> set[int]:
    groups = set()
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            found = _TASK_VARIABLE.search(environment.read_bytes())
            if found and int(found[1]) in task_ids:
                groups.add(os.getpgid(int(environment.parent.name)))
    return groups - {os.getpgrp()}
