"""Refuses an executable that is too large, or that needs more of a machine than glibc 2.28."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PyInstaller.archive.readers import CArchiveReader

MAX_BYTES = 45_000_000
OLDEST_GLIBC = (2, 28)
PART_OF_GLIBC = re.compile(r"(lib(c|m|dl|rt|util|pthread|resolv)|ld-linux[\w-]*)\.so\.\d+")
# The bootloader needs zlib before it has unpacked anything. Every distribution's package manager does too.
ON_EVERY_MACHINE = {"libz.so.1"}


def faults(executable: Path) -> list[str]:
    archive = CArchiveReader(str(executable))
    provided = {Path(name).name for name in archive.toc} | ON_EVERY_MACHINE
    contents = {name: archive.extract(name) for name, entry in archive.toc.items() if entry[-1] == "b"}
    found = [f"it is over {MAX_BYTES:,} bytes"] if executable.stat().st_size > MAX_BYTES else []
    for name, content in {executable.name: executable.read_bytes(), **contents}.items():
        if not content.startswith(b"\x7fELF"):
            continue
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(content)
            headers = subprocess.check_output(["objdump", "--private-headers", file.name], text=True)
        for version in set(re.findall(r"GLIBC_(2[\d.]+|ABI_\w+)", headers)):
            if version.startswith("ABI") or tuple(map(int, version.split("."))) > OLDEST_GLIBC:
                found.append(f"{name} needs glibc {version}")
        for library in re.findall(r"NEEDED\s+(\S+)", headers):
            if library not in provided and not PART_OF_GLIBC.fullmatch(library):
                found.append(f"{name} needs {library}, which is not bundled")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or None)
