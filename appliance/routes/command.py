"""Running a command for a delivery."""

import asyncio
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from appliance.model.clock import Clock
from appliance.model.task import Claim, Outcome
from appliance.model.text import printable
from appliance.model.units import KIB, spell_duration

KEPT_BYTES = 8 * KIB
TRY_LATER_STATUS = os.EX_TEMPFAIL
# Between asking a command to end and killing it.
GRACE_SECONDS = 2

# Anything else might be a secret, or one of the variables that a one-file build sets for itself.
_INHERITED = (
    "HOME", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER",
)  # fmt: skip


def clean_environment() -> dict[str, str]:
    return {"PATH": os.defpath} | {name: os.environ[name] for name in _INHERITED if name in os.environ}


@dataclass(frozen=True)
class Command:
    arguments: Sequence[str]
    cwd: Path
    timeout_seconds: float
    clock: Clock
    env: Mapping[str, str] = field(default_factory=dict)

    async def __call__(self, claim: Claim) -> Outcome:
        delivery = claim.delivery
        assert delivery
        facts = {
            "HOOKSTEAD_DELIVERY": str(delivery.id),
            "HOOKSTEAD_TASK": str(claim.id),
            "HOOKSTEAD_ATTEMPT": str(claim.attempt_number),
            "HOOKSTEAD_SOURCE": delivery.source,
            "HOOKSTEAD_EVENT": printable(delivery.event),
            "HOOKSTEAD_RESOURCE": printable(delivery.resource.name) if delivery.resource else "",
        }
        content = await asyncio.to_thread(delivery.content) if delivery.is_gzipped() else delivery.body
        return await self.run(content, facts)

    async def run(self, stdin: bytes, facts: Mapping[str, str]) -> Outcome:
        output = _Output()
        starting = asyncio.ensure_future(asyncio.to_thread(self._start, stdin, facts, output.writing_end))
        try:
            # Shielded, so that a command is never started and then forgotten.
            process = await asyncio.shield(starting)
            status = await _exit_status(process, self.clock, self.timeout_seconds)
        except OSError as error:
            reason = f"cannot run {error.filename or self.arguments[0]}: {error.strerror}"
            # A missing program is the command's fault; a lack of memory, descriptors or disk is ours.
            return Outcome("failed" if error.filename else "unreachable", reason)
        finally:
            with suppress(OSError):
                await _end_if_running(await starting, self.clock)
            printed = output.close()
        if status is None:
            return Outcome(
                "failed", f"no result within {spell_duration(self.timeout_seconds)}", None, printed
            )
        if status == 0:
            return Outcome("done", None, 0, printed)
        reason = f"exit status {status}" if status > 0 else f"ended by signal {-status}"
        return Outcome("unreachable" if status == TRY_LATER_STATUS else "failed", reason, status, printed)

    def _start(self, stdin: bytes, facts: Mapping[str, str], output: int) -> subprocess.Popen[bytes]:
        # A whole file rather than a pipe: a command that outlives us must not take half a body for all of it.
        with tempfile.TemporaryFile() as file:
            file.write(stdin)
            file.seek(0)
            return subprocess.Popen(
                self.arguments,
                stdin=file,
                stdout=output,
                stderr=output,
                cwd=self.cwd,
                env={**clean_environment(), **self.env, **facts},
                start_new_session=True,
            )


class _Output:
    """The end of what a command prints."""

    def __init__(self) -> None:
        self._reading_end, self.writing_end = os.pipe()
        self._tail = b""
        os.set_blocking(self._reading_end, False)
        asyncio.get_running_loop().add_reader(self._reading_end, self._read)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            chunk = os.read(self._reading_end, 1024 * KIB)
            self._tail = (self._tail + chunk)[-KEPT_BYTES:]
            if not chunk:
                asyncio.get_running_loop().remove_reader(self._reading_end)
                os.close(self._reading_end)

    def close(self) -> str | None:
        """The pipe itself stays open while a daemon that the command started holds it, or that would die."""
        self._read()
        os.close(self.writing_end)
        return self._tail.decode(errors="replace") or None


async def _exit_status(process: subprocess.Popen[bytes], clock: Clock, seconds: float) -> int | None:
    """None if the time ran out first."""
    loop, exited = asyncio.get_running_loop(), asyncio.Event()

    def wait() -> None:
        process.wait()
        loop.call_soon_threadsafe(exited.set)

    # Not the shared pool: a few long commands would fill it.
    threading.Thread(target=wait, daemon=True).start()
    await clock.wait(exited, seconds)
    return process.returncode


async def _end_if_running(process: subprocess.Popen[bytes], clock: Clock) -> None:
    if process.returncode is None:
        for ending in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, ending)
            await _exit_status(process, clock, GRACE_SECONDS)
