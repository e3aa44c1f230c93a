"""Running the indexing child."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

import appliance
from appliance.codeindex.orders import Order, Report
from appliance.model.task import Outcome
from appliance.routes.command import KEPT_BYTES, clean_environment
from appliance.routes.survivors import instance_mark

# With these, a one-file build's child uses the files that the server has already unpacked.
_OF_THE_BUILD = ("_PYI_", "LD_LIBRARY_PATH")
_OF_THE_NETWORK = ("SSL_CERT_FILE", "SSL_CERT_DIR")


async def run_child(order: Order, task_id: int, folder: Path) -> Outcome:
    """The order holds a token, so it goes through a pipe: other users can read arguments."""
    kept = {
        name: value for name, value in os.environ.items() if name.startswith(_OF_THE_BUILD + _OF_THE_NETWORK)
    }
    child = await asyncio.create_subprocess_exec(
        sys.executable,
        *(["index-child"] if getattr(sys, "frozen", False) else ["-m", "appliance.codeindex.child"]),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        cwd=Path(appliance.__file__).parents[1],
        # By the last two, the next start finds and ends a child that outlived a killed server.
        env=clean_environment() | kept | instance_mark(folder) | {"HOOKSTEAD_TASK": str(task_id)},
        start_new_session=True,
    )
    try:
        printed, complaint = await child.communicate(msgspec.json.encode(order))
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()
    if child.returncode:
        output = complaint[-KEPT_BYTES:].decode(errors="replace")
        return Outcome("failed", f"the indexing process ended with status {child.returncode}", None, output)
    report = msgspec.json.decode(printed, type=Report)
    return Outcome(report.verdict, report.reason)
