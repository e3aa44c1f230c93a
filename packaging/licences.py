"""Gathering the licences of whatever went into the executable."""

import json
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

LICENCE_FILE = re.compile(r"\.dist-info/(licenses/|.*(LICEN[CS]E|COPYING|NOTICE))", re.IGNORECASE)


def write(target: Path, collected: Iterable[tuple[str, str, str]]) -> None:
    """`collected` is PyInstaller's table: a name, the file that it came from, and its kind."""
    bundled = {Path(source).resolve() for _, source, _ in collected}
    sections = [*_from_conda(bundled), *_from_wheels(bundled)]
    if not (Path(sys.base_prefix) / "conda-meta").exists():
        sections.append(("Python", [Path(sysconfig.get_path("stdlib")) / "LICENSE.txt"]))
    with target.open("w", encoding="utf-8") as out:
        out.write("The Hookstead executable includes the following software.\n")
        for title, files in sorted(sections, key=lambda section: section[0].lower()):
            out.write(f"\n{'=' * 100}\n{title}\n{'=' * 100}\n")
            for file in filter(Path.is_file, files):
                out.write(f"\n{file.read_text('utf-8', errors='replace')}")


def _from_wheels(bundled: set[Path]) -> Iterator[tuple[str, list[Path]]]:
    for wheel in metadata.distributions():
        files = [Path(str(file.locate())) for file in wheel.files or ()]
        # PyInstaller's bootloader is the start of the executable.
        is_bundled = wheel.name == "pyinstaller" or not bundled.isdisjoint(map(Path.resolve, files))
        if is_bundled and wheel.name != "hookstead":
            terms = wheel.metadata.get("License-Expression") or wheel.metadata.get("License") or "see below"
            texts = [file for file in files if LICENCE_FILE.search(str(file))]
            yield f"{wheel.name} {wheel.version} ({terms.splitlines()[0]})", texts


def _from_conda(bundled: set[Path]) -> Iterator[tuple[str, list[Path]]]:
    prefix = Path(sys.base_prefix).resolve()
    for record in (prefix / "conda-meta").glob("*.json"):
        package = json.loads(record.read_bytes())
        if not bundled.isdisjoint(prefix / name for name in package["files"]):
            texts = sorted(Path(package["link"]["source"], "info", "licenses").rglob("*"))
            yield f"{package['name']} {package['version']} ({package['license']})", texts
