"""Logs on standard error: JSON lines, or readable ones on a terminal."""

import logging
import queue
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler, QueueListener

import structlog
from structlog.typing import EventDict, Processor

from appliance.model.text import printable

MAX_WAITING_LINES = 10_000


class _DroppingHandler(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        # A log reader that has stalled must not stall the event loop.
        with suppress(queue.Full):
            self.queue.put_nowait(record)


def _harmless(logger: object, method: str, event: EventDict) -> EventDict:
    return {key: printable(value) if isinstance(value, str) else value for key, value in event.items()}


@contextmanager
def logging_to_stderr(level: int) -> Iterator[None]:
    on_terminal = sys.stderr.isatty()
    stamps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S" if on_terminal else "iso", utc=not on_terminal),
        # A plain traceback: the decorated kind prints local variables, and so secrets.
        structlog.processors.format_exc_info,
    ]
    rendering: list[Processor] = (
        [_harmless, structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
        if on_terminal
        else [structlog.processors.JSONRenderer()]
    )
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[*stamps, formatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("hookstead"),
        wrapper_class=structlog.make_filtering_bound_logger(level),
        cache_logger_on_first_use=True,
    )
    lines: queue.Queue[logging.LogRecord] = queue.Queue(MAX_WAITING_LINES)
    handler = _DroppingHandler(lines)
    handler.setFormatter(
        formatter(processors=[formatter.remove_processors_meta, *rendering], foreign_pre_chain=stamps)
    )
    # Libraries say too much below this level, URLs with tokens included.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("hookstead").setLevel(level)
    printer = QueueListener(lines, logging.StreamHandler())
    printer.start()
    try:
        yield
    finally:
        with suppress(queue.Full):
            printer.stop()
