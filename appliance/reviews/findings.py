"""Deciding which of the model's remarks are posted."""

from collections.abc import Iterable, Sequence
from typing import get_args

from appliance.codeindex.words import question_words
from appliance.config.sections.reviews import Reviews, Severity
from appliance.reviews.asking import Answer, Remark
from appliance.reviews.packing import Batch
from appliance.reviews.views import Finding

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
# A model rarely words a remark the same way twice.
_SHARED_WORDS_OF_A_REPEAT = 0.4
_OTHER_WORDS: dict[str, Severity] = {
    **dict.fromkeys(["high", "critical", "blocker", "major", "error"], "high"),
    **dict.fromkeys(["low", "minor", "nit", "info"], "low"),
}


def judge(
    answered: Iterable[tuple[Batch, Answer]], posted: Sequence[Finding], settings: Reviews
) -> list[Finding]:
    """All the findings, gravest first. Those that are not to be posted say why."""
    findings: list[Finding] = []
    for batch, answer in answered:
        shown = {
            (hunk.path, line.new_number): line.text
            for hunk in batch
            for line in hunk.lines
            if line.sign != "-"
        }
        findings += [_finding(remark, shown) for remark in answer.findings if remark.message]
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    kept: list[Finding] = []
    for finding in findings:
        finding.dropped = finding.dropped or _why_dropped(finding, kept, posted, settings)
        if not finding.dropped:
            kept.append(finding)
    return findings


def _finding(remark: Remark, shown: dict[tuple[str, int], str]) -> Finding:
    severity = _OTHER_WORDS.get(remark.severity.strip().lower(), "medium")
    code = shown.get((remark.path, remark.line))
    dropped = "not on a line of the diff" if code is None else None
    return Finding(remark.path, remark.line, severity, remark.message, code or "", dropped)


def _why_dropped(
    finding: Finding, kept: list[Finding], posted: Sequence[Finding], settings: Reviews
) -> str | None:
    if SEVERITIES.index(finding.severity) > SEVERITIES.index(settings.min_severity):
        return "below min_severity"
    # By the line's text, since a later push moves its number.
    if any(_repeats(finding, earlier) for earlier in posted):
        return "already posted"
    if any(finding.line == other.line and _repeats(finding, other) for other in kept):
        return "said twice"
    return "over max_comments" if len(kept) >= settings.max_comments else None


def _repeats(one: Finding, other: Finding) -> bool:
    if one.path != other.path or one.code.split() != other.code.split():
        return False
    ours, theirs = set(question_words(one.message)), set(question_words(other.message))
    return len(ours & theirs) >= _SHARED_WORDS_OF_A_REPEAT * min(len(ours), len(theirs))
