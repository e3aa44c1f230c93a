"""Reading the settings file, with errors that say where and what."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from appliance.config.settings import Settings
from appliance.config.suggest import unknown
from appliance.config.values import Secret, ValueReader
from appliance.model.errors import UserError

_TYPE_WORDS = {
    "array": "a list",
    "object": "a table",
    "str": "a string",
    "int": "a whole number",
    "bool": "true or false",
}


class SettingsError(UserError):
    """The settings cannot be used."""


def load_settings(file: Path) -> Settings:
    return parse_settings(read_settings_text(file), file)


def read_settings_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise SettingsError(
            f"{file} does not exist; `hookstead serve` writes it on its first start"
        ) from None
    except OSError as error:
        raise SettingsError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{file} is not UTF-8 text; save it as UTF-8") from None


def parse_settings(text: str, file: Path) -> Settings:
    reader = ValueReader(file.parent)
    try:
        written = tomllib.loads(text)
        _check_table(written, inspect.type_info(Settings), "", reader)
        return _convert(written, Settings, "", reader)  # type: ignore[no-any-return]
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{file}: {error}") from None


def _check_table(written: object, expected: inspect.Type, where: str, reader: ValueReader) -> None:
    """Go through the tables ourselves, since msgspec's errors leave out the keys of a mapping."""
    if not isinstance(written, dict):
        return
    match expected:
        case inspect.UnionType(types=choices):
            for choice in choices:
                _check_table(written, choice, where, reader)
        case inspect.DictType(key_type=inspect.StrType(pattern=pattern), value_type=value_type):
            for name, value in written.items():
                if pattern and not re.match(pattern, name):
                    raise ValueError(
                        f"{where}: the name {name!r} may hold only letters, digits, '-', '_' and '.'"
                    )
                if isinstance(value_type, inspect.StructType) and not isinstance(value, dict):
                    raise ValueError(
                        f"{where}.{name}: expected a table; does [{where}] lack a name, [{where}.NAME]?"
                    )
                _check_table(value, value_type, f"{where}.{name}", reader)
        case inspect.StructType(cls=section, fields=fields):
            known = {field.encode_name: field.type for field in fields}
            for key, value in written.items():
                if key not in known:
                    raise ValueError(f"{where}: {unknown('key', key, known)}".removeprefix(": "))
                _check_table(value, known[key], f"{where}.{key}".removeprefix("."), reader)
            if where:
                _convert(written, section, where, reader)


def _convert(written: object, section: type, where: str, reader: ValueReader) -> Any:
    try:
        return msgspec.convert(written, section, dec_hook=reader)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        problem = problem.replace("Object missing required field", "missing the key")
        if problem.startswith("Expected `"):
            problem = re.sub(r"`(\w+)(?: \| null)?`", lambda kind: _TYPE_WORDS.get(kind[1], kind[1]), problem)
        place = (where + path.rstrip("`")).removeprefix(".")
        raise ValueError(f"{place}: {problem}".removeprefix(": ")) from None


def secrets_in(value: object) -> Iterator[Secret]:
    """Every secret in the settings, or in a part of them."""
    match value:
        case Secret():
            yield value
        case msgspec.Struct():
            yield from secrets_in(msgspec.structs.astuple(value))
        case dict():
            yield from secrets_in(list(value.values()))
        case tuple() | list():
            for item in value:
                yield from secrets_in(item)
