"""What a Hookstead takes of the machine. A one-file build is two processes, and both count."""

import re
from pathlib import Path

import psutil


def family(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def megabytes(process, field="VmRSS"):
    """With VmHWM, the most that it has ever held."""
    statuses = (Path(f"/proc/{one.pid}/status").read_text() for one in family(process))
    return sum(int(re.search(rf"{field}:\s+(\d+)", status)[1]) for status in statuses) * 1024 / 1e6


def processor_seconds(process):
    return sum(sum(one.cpu_times()[:2]) for one in family(process))


def descriptors(process):
    return sum(one.num_fds() for one in family(process))
