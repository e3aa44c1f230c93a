from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

root = Path(SPECPATH).parent

analysis = Analysis(
    [str(root / "appliance" / "__main__.py")],
    pathex=[str(root)],
    # Commands are imported by name.
    hiddenimports=collect_submodules("appliance"),
    datas=collect_data_files("appliance"),
)
EXE(PYZ(analysis.pure), analysis.scripts, analysis.binaries, analysis.datas, name="hookstead")
