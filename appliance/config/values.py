"""Kinds of settings value that need more than a type check."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from yarl import URL

Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*\Z", max_length=64)]
Positive = Annotated[int, msgspec.Meta(ge=1)]
Globs = Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class Section(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A table of the settings file."""


class Secret:
    """Text that must not reach logs, pages or child processes. Only `value` gives it."""

    __slots__ = ("file", "value", "variable")

    def __init__(self, value: str, file: Path | None = None, variable: str | None = None) -> None:
        self.value = value
        self.file = file
        self.variable = variable

    @classmethod
    def parse(cls, written: object, base: Path) -> "Secret":
        match written:
            case str():
                secret = cls(written)
            case {"file": str(name), **others} if not others:
                secret = cls._from_file(base / Path(os.path.expandvars(name)).expanduser())
            case {"env": str(variable), **others} if not others:
                if variable not in os.environ:
                    raise ValueError(f"the environment variable {variable} is not set")
                secret = cls(os.environ[variable], variable=variable)
            case _:
                raise ValueError('a secret is a string, { file = "…" } or { env = "…" }')
        if not secret.value.strip():
            raise ValueError("the secret is empty")
        return secret

    @classmethod
    def _from_file(cls, file: Path) -> "Secret":
        try:
            return cls(file.read_text(encoding="utf-8-sig").rstrip("\n"), file=file)
        except OSError as error:
            raise ValueError(f"cannot read {file}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ValueError(f"{file} is not UTF-8 text") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self.value == other.value

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return "<secret>"


class Secrets(tuple[Secret, ...]):
    """One secret, or a list of them during a rotation, newest first."""

    @classmethod
    def parse(cls, written: object, base: Path) -> "Secrets":
        if written == []:
            raise ValueError("the list of secrets is empty")
        return cls(Secret.parse(one, base) for one in (written if isinstance(written, list) else [written]))


class Address(tuple[str, int]):
    """A host and port to listen on."""

    @classmethod
    def parse(cls, written: object) -> "Address":
        found = re.fullmatch(r"\s*(?:\[(.+)\]|([^:\s]*)):(\d{1,5})\s*", str(written))
        if not found or int(found[3]) > 65535:
            raise ValueError(f'{written!r} is not an address, such as "0.0.0.0:8080" or "[::1]:8080"')
        return cls((found[1] or found[2] or "0.0.0.0", int(found[3])))

    def local_url(self, scheme: str = "http") -> str:
        """The URL that reaches this listener from the same machine."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self[0], self[0])
        return str(URL.build(scheme=scheme, host=host, port=self[1]))


class WebUrl(str):
    """An http or https URL."""

    @classmethod
    def parse(cls, written: object) -> "WebUrl":
        url = URL(written.strip()) if isinstance(written, str) else URL()
        # The value is not repeated, since a URL may hold a token.
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("expected a URL that starts with http:// or https://")
        return cls(str(written).strip())


@dataclass(frozen=True)
class ValueReader:
    """Turns written values into these types, with paths starting from the settings file."""

    base: Path

    def __call__(self, kind: Any, written: object) -> object:
        if kind is Path:
            if not isinstance(written, str):
                raise ValueError("expected a path")
            return self.base / Path(os.path.expandvars(written)).expanduser()
        if kind in (Secret, Secrets):
            return kind.parse(written, self.base)
        return kind.parse(written)
