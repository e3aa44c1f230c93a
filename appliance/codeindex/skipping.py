"""Files that are not worth a reader's time, or that should not be sent to a model."""

import re
from collections.abc import Iterable

from appliance.model.scope import matches

_NAMES = {
    "lock file": (
        "*.lock", "*.lockb", "*.lockfile", "*.lock.json", "*.lock.hcl", "*-lock.json", "*-lock.yaml",
        "npm-shrinkwrap.json", "go.sum", "go.work.sum", "Package.resolved", "pylock*.toml",
    ),
    "generated": (
        "*.min.js", "*.min.mjs", "*.min.css", "*.js.map", "*.css.map", "*.snap", "*.svg", "*.pb.go",
        "*.pb.cc", "*.pb.h", "*_pb2.py", "*_pb2.pyi", "*_pb2_grpc.py", "*.generated.*", "*_generated.*",
        "*.g.dart", "*.designer.cs",
    ),
    "may hold secrets": (
        ".env", ".env.local", ".env.prod*", "*.pem", "*.key", "*.tfstate", "id_rsa", "id_ecdsa", "id_ed25519",
    ),
}  # fmt: skip
_FOLDERS = {
    **dict.fromkeys(["node_modules", "vendor", "third_party", ".yarn", ".venv"], "vendored"),
    **dict.fromkeys(["dist", "generated", "__generated__"], "generated"),
}
_GENERATED_NOTICE = re.compile(
    r"^\W{1,8}(?:@generated\b|auto-generated>|[^\n]{0,60}generated\b[^\n]{0,200}\bdo not (?:edit|modify))",
    re.IGNORECASE | re.MULTILINE,
)
_NOTICE_WITHIN_CHARACTERS = 1000
_MINIFIED_LINE_CHARACTERS = 1000


def skipped_for_path(path: str, ignore: Iterable[str] | None) -> str | None:
    """Why a file is left out, whatever it holds."""
    *folders, name = path.split("/")
    if ignore and (matches(ignore, path) or matches(ignore, name)):
        return "ignored by the settings"
    for reason, globs in _NAMES.items():
        if matches(globs, name):
            return reason
    return next((_FOLDERS[folder] for folder in folders if folder in _FOLDERS), None)


def looks_generated(text: str) -> bool:
    """Whether a file that starts with this text says that a program wrote it, or is minified."""
    is_minified = len(text) > _MINIFIED_LINE_CHARACTERS * (text.count("\n") + 1)
    return is_minified or _GENERATED_NOTICE.search(text, 0, _NOTICE_WITHIN_CHARACTERS) is not None
