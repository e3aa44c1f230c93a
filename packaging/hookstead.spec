"""PyInstaller's recipe for the one-file executable."""

import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, collect_submodules

root = Path(SPECPATH).parent
sys.path[:0] = [str(root), SPECPATH]
import licences

# Reached only by code that never runs here. Each costs size, and a library costs time at every start.
UNUSED = """
    IPython PIL _distutils_hack _pyrepl _pytest apprise.cli click curses distutils doctest dotenv greenlet
    hypothesis mypy numpy pdb pkg_resources psutil pydantic pydantic_core pydoc pydoc_data pytest readline
    setuptools tkinter trio unittest xmlrpc zstandard._cffi zstandard.backend_cffi
""".split()

services = collect_submodules("apprise.plugins")
analysis = Analysis(
    [str(root / "packaging" / "frozen.py")],
    pathex=[str(root)],
    # Commands and Apprise's services are imported by name.
    hiddenimports=collect_submodules("appliance") + services,
    datas=[*collect_data_files("appliance"), (str(root / "systemd"), "appliance/units")],
    binaries=collect_dynamic_libs("sqlite_vec", search_patterns=["*.so"]),
    excludes=UNUSED,
)

# Apprise finds its services by listing their folder, so each needs a name there, though not its text.
empty = Path(workpath) / "empty"
empty.touch()
listed = [name.replace(".", "/") for name in services if name.count(".") == 2]
analysis.datas += [(f"{name}.py", str(empty), "DATA") for name in listed]

licences.write(Path(DISTPATH) / "LICENCES.txt", [*analysis.pure, *analysis.binaries])
EXE(
    PYZ(analysis.pure),
    analysis.scripts,
    analysis.binaries,
    analysis.datas,
    [("X utf8", None, "OPTION")],
    name="hookstead",
    strip=True,
)
