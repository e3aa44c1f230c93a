import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from appliance.providers.github.pulls import COMMENT_EVENT, PULL_EVENT, ChangedFile
from appliance.providers.github.repositories import REPOSITORY_EVENT
from appliance.reviews import markdown
from appliance.reviews.diff import hunks_of
from appliance.reviews.packing import hunk_tokens, plan
from appliance.reviews.views import Finding, LeftOut, Result
from tests.support.code_host import changed_file, commentable_lines
from tests.support.payloads import public_payloads

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    "@team", "&#64;team", "![a](https://e.example/a.png)", "<img src=x>", "[a][b]", "[b]: //e.example", "#12",
    "GH-12", "https://e.example/", "_www.e.example", "<!--", "`", "``", "```", "```\n",
    "```suggestion\n", "~~~", "\n", "\r", "\n\n", "    ", "\\", "|", "|-|", "/approve", "- ", "> ",
    "x", "\u2028", "\0",
]  # fmt: skip
untrusted = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
OURS = {
    "paragraph_open", "paragraph_close", "inline", "text", "strong_open", "strong_close", "code_inline",
    "fence", "softbreak", "bullet_list_open", "bullet_list_close", "list_item_open", "list_item_close",
}  # fmt: skip


@settings(max_examples=200)
@given(untrusted, untrusted, untrusted)
def test_untrusted_text_renders_as_nothing_but_text_and_code(summary, message, path):
    result = Result(summary, [Finding(path, 1, "high", message)], [LeftOut(path, "no room")])
    body = markdown.body(result, "coder", "abc", with_findings=True)
    *blocks, last = MARKDOWN.parse(f"{body}\n\n<!-- marker -->")
    assert last.content == "<!-- marker -->"
    for token in (token for block in blocks for token in [block, *(block.children or ())]):
        assert token.type in OURS
        assert token.type != "fence" or not token.info
        assert token.type != "text" or not re.search(r"@\w|#\d|GH-\d|://|www\.", token.content)
    assert not re.search(r"^/", body, re.MULTILINE)


def test_code_in_a_finding_can_be_copied():
    message = "Add `@property` to a_b:\n```python\n@property\ndef a_b(): ...\n```"
    assert MARKDOWN.render(markdown.comment(Finding("a.py", 1, "low", message))) == (
        "<p><strong>Low:</strong> Add <code>@property</code> to a_b:</p>\n"
        "<pre><code>@property\ndef a_b(): ...\n</code></pre>\n"
    )


def test_a_body_is_never_too_long_for_github():
    result = Result(
        "é" * 9000, [Finding("a.py", 1, "high", "@" * 2000)] * 50, [LeftOut("x" * 900, "no room")] * 3000
    )
    assert len(markdown.body(result, "coder", "abc", with_findings=True).encode()) < 65_000


texts = st.lists(st.sampled_from(["a", "b", "", "@@ -1 +1 @@", "-- c", "é" * 40]), max_size=60).map("\n".join)


@given(texts, texts)
def test_lines_are_numbered_as_in_the_new_file_and_github_takes_each(before, after):
    patch = changed_file("a.py", before, after)["patch"]
    lines = [line for hunk in hunks_of("a.py", patch) for line in hunk.lines if line.sign != "-"]
    assert {line.new_number for line in lines} == commentable_lines(patch)
    assert all(after.split("\n")[line.new_number - 1] == line.text for line in lines)


@given(st.lists(st.tuples(texts, texts), max_size=6), st.integers(60, 400), st.integers(1, 4))
def test_each_change_is_packed_within_the_budget_or_its_file_is_named(edits, room, calls):
    files = [ChangedFile(**changed_file(f"{at}.py", *edit)) for at, edit in enumerate(edits)]
    batches, left_out = plan(files, None, room, calls)
    assert len(batches) <= calls
    assert all(0 < sum(map(hunk_tokens, batch)) <= room for batch in batches)

    def changes(hunks, path):
        return [line for hunk in hunks if hunk.path == path for line in hunk.lines if line.sign != " "]

    for file in files:
        wanted = changes(hunks_of(file.filename, file.patch), file.filename)
        packed = changes([hunk for batch in batches for hunk in batch], file.filename)
        assert (bool(wanted) and packed == wanted) != (file.filename in [one.path for one in left_out])


@pytest.mark.parametrize(
    ("kinds", "decoder"),
    [
        (["pull_request"], PULL_EVENT),
        (["issue_comment"], COMMENT_EVENT),
        (["push", "repository", "installation", "installation_repositories"], REPOSITORY_EVENT),
    ],
)
def test_githubs_own_examples_are_read(kinds, decoder):
    files = [file for file in public_payloads("github") if file.parent.name in kinds]
    events = [decoder.decode(file.read_bytes()) for file in files]
    assert events
    assert all(event.repository or event.installation for event in events)
