"""Cutting a file into pieces that follow its definitions, in any language and with no parser."""

import re
from collections.abc import Iterator
from typing import NamedTuple

MOST_LINES = 60
MOST_CHARACTERS = 3000
LINE_CHARACTERS = 400
# A definition starts a new chunk only once the one before has this many lines.
FEWEST_LINES = 8

_MODIFIERS = (
    r"(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|internal|static|final|abstract|async"
    r"|unsafe|extern|inline|override|open|sealed|data|suspend|local|declare|typedef) )"
)
_NOT_A_STATEMENT = r"(?!(?:if|else|for|while|switch|catch|return|new|throw|await|with|function)\b)"
_CODE_DEFINITION = re.compile(
    "|".join(
        (
            # def name, class Name, func (r *T) Name
            rf"\s*{_MODIFIERS}*(?:def|defp|defmodule|class|fn|fun|func|function\*?|interface|struct|enum"
            r"|trait|impl|module|object|protocol|record|sub|type|message|service)"
            r" (?:\([^)]*\) )?(?:self\.)?(\w+)(?= ?(?:[^\w\s,]|$)| (?:struct|interface|extends|implements"
            r"|for|do)\b)",
            # const name = (…) =>
            rf"\s*{_MODIFIERS}*(?:const|let|var) (\w+)(?:: [^=]+)? = (?:async )?(?:function\b|.*=>)",
            # public static int name(
            rf"\s*{_MODIFIERS}+(?:[\w<>\[\],.?*&:]+ )*[*&]*(\w+)\(",
            # int name(…) {   or a method with no keyword
            rf"\s*{_NOT_A_STATEMENT}(?:[\w<>\[\]*&:]+ )*[*&]*(?:\w+::)*(\w+)\([^;=\"']*\)(?:: [^=;]+)? \{{$",
            # A C function whose brace is on the next line.
            r"(?:[\w*]+ )+\**(\w+)\([^;]*[),]$",
            r"(?:export const |#define )(\w+)",
            r"([A-Z][A-Z\d_]{2,})(?:: [^=]+)? = ",
            r"(?i:create (?:or replace |virtual )?(?:table|view|trigger|function)"
            r' (?:if not exists )?)"?(\w+)',
        )
    )
)
_HEADING = re.compile(r"#{1,6} (.{1,100})")
_PROSE_SUFFIXES = (".md", ".mdx", ".markdown", ".rst", ".txt", ".adoc")
_LEADS_IN = ("@", "#", "//", "/*", "*", "--", "[")


class Chunk(NamedTuple):
    start_line: int
    end_line: int
    # What it defines or, in prose, its headings.
    names: tuple[str, ...]
    # The definitions that it lies within, outermost first.
    scope: tuple[str, ...]
    text: str


def is_prose(path: str) -> bool:
    return path.lower().endswith(_PROSE_SUFFIXES)


def defined_name(line: str, pattern: re.Pattern[str] = _CODE_DEFINITION) -> str | None:
    found = pattern.match(line[:LINE_CHARACTERS])
    return found[found.lastindex or 0] if found else None


def chunks_of(path: str, text: str) -> Iterator[Chunk]:
    # Not splitlines: it also breaks at form feeds, and the numbers would differ from an editor's.
    lines = [line[:LINE_CHARACTERS].rstrip() for line in text.split("\n")]
    pattern = _HEADING if is_prose(path) else _CODE_DEFINITION
    names = [defined_name(line, pattern) if line else None for line in lines]
    scopes = list(_scopes(lines, names))
    start = 0
    while start < len(lines):
        if not lines[start]:
            start += 1
            continue
        end = _end_of_chunk(lines, names, start)
        while not lines[end - 1]:
            end -= 1
        defined = tuple(dict.fromkeys(filter(None, names[start:end])))
        yield Chunk(start + 1, end, defined, scopes[start], "\n".join(lines[start:end]))
        start = end


def _scopes(lines: list[str], names: list[str | None]) -> Iterator[tuple[str, ...]]:
    """For each line, the definitions that enclose it, going by indentation."""
    depths: list[int] = []
    scope: tuple[str, ...] = ()
    for line, name in zip(lines, names, strict=True):
        code = line.lstrip()
        depth = len(line) - len(code)
        # A long signature closes at the depth where it opened.
        while depths and code and depth <= depths[-1] and code[0] not in "){":
            depths.pop()
            scope = scope[:-1]
        yield scope
        if name:
            depths.append(depth)
            scope += (name,)


def _end_of_chunk(lines: list[str], names: list[str | None], start: int) -> int:
    characters, last_gap = 0, None
    for at in range(start, len(lines)):
        if names[at]:
            lead = at
            while lead > start and not names[lead - 1] and lines[lead - 1].lstrip().startswith(_LEADS_IN):
                lead -= 1
            if lead - start >= FEWEST_LINES:
                return lead
        characters += len(lines[at]) + 1
        if at - start >= MOST_LINES or characters > MOST_CHARACTERS:
            return last_gap or at
        if not lines[at] and at - start >= MOST_LINES // 2:
            last_gap = at
    return len(lines)
