"""Writing a review. What the model or the pull request says stays text, or code, and does nothing.

Rather than look for what is harmful, this writes all markup itself and escapes everything else.
"""

import re
from collections import defaultdict

from appliance.model.text import counted, one_line, printable
from appliance.reviews.views import Finding, LeftOut, Result

# GitHub takes 65,536 in a body, and 65,535 bytes in a check run.
LONGEST_BODY_BYTES = 60_000
LONGEST_SUMMARY = 3000
MOST_PATHS_PER_REASON = 30

_FENCED = re.compile(r"```[\w+#-]*[ \t]*\n(.*?)```", re.DOTALL)
_CODE_OR_ADDRESS = re.compile(r"`([^`]+)`|((?:\b[a-z]{1,20}://|\bwww\.)[^\s`]+)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$#!]")
# GitHub finds mentions and references after it has undone escapes, so these need a zero-width space.
_NOTIFIES = re.compile(r"@|#(?=\d)|GH-(?=\d)|:(?=//)|www(?=\.)", re.IGNORECASE)


def code(text: str) -> str:
    line = printable(" ".join(text.replace("`", "'").split()))
    return f"`{line}`" if line else ""


def paragraphs(label: str, untrusted: str) -> str:
    """No line starts with the untrusted text, since other bots take a line like /approve as an order."""
    prose, blocks = _FENCED.split(untrusted)[::2], _FENCED.findall(untrusted)
    return "\n\n".join([f"**{label}:** {_prose(' '.join(prose))}", *map(_block, blocks)])


def _prose(text: str) -> str:
    written, start = [], 0
    text = " ".join(text.split())
    for found in _CODE_OR_ADDRESS.finditer(text):
        # Two spans that touched would be read as one run of backticks.
        written += [_escaped(text[start : found.start()]) or " ", code(found[1] or found[2])]
        start = found.end()
    return "".join([*written, _escaped(text[start:])]).strip()


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _NOTIFIES.sub("\\g<0>\u200b", printable(text)))


def _block(text: str) -> str:
    # With no language, it is never a diagram or a suggestion that one click commits.
    return "\n".join(f"  {line}" for line in ["```", *printable(text).rstrip().split("\n"), "```"])


def comment(finding: Finding) -> str:
    return paragraphs(finding.severity.capitalize(), finding.message)


def headline(result: Result) -> str:
    repeats = sum(finding.dropped == "already posted" for finding in result.findings)
    new = (
        counted(len(result.kept()), "finding")
        if result.kept()
        else "No new findings"
        if repeats
        else "No findings"
    )
    return new + (f", besides {repeats} already posted" if repeats else "")


def body(result: Result, model: str, head_sha: str, with_findings: bool = False) -> str:
    parts = [
        f"{headline(result)} in {head_sha[:7]}. An automatic review by {code(model)}, which can be wrong."
    ]
    if result.summary:
        parts.append(paragraphs("Summary", result.summary[:LONGEST_SUMMARY]))
    if result.left_out:
        parts.append(_left_out(result.left_out))
    for finding in result.kept() if with_findings else ():
        parts.append(f"In {code(finding.path)}, line {finding.line}. {comment(finding)}")
    # By whole parts: one that was cut might leave its code open, and turn what follows inside out.
    while len("\n\n".join(parts).encode()) > LONGEST_BODY_BYTES:
        parts.pop()
    return "\n\n".join(parts)


def _left_out(files: list[LeftOut]) -> str:
    by_reason = defaultdict(list)
    for file in files:
        by_reason[file.reason].append(file.path)
    lines = ["**Not reviewed:**"]
    for reason, paths in by_reason.items():
        named = ", ".join(code(one_line(path, 120)) for path in paths[:MOST_PATHS_PER_REASON])
        unnamed = len(paths) - MOST_PATHS_PER_REASON
        lines.append(f"- {reason}: {named}" + (f" and {unnamed:,} more" if unnamed > 0 else ""))
    return "\n".join(lines)
