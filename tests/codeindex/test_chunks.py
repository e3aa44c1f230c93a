import pytest
from hypothesis import given
from hypothesis import strategies as st

from appliance.codeindex.chunks import MOST_LINES, chunks_of, defined_name
from appliance.codeindex.words import words
from appliance.providers.github.repositories import git_url, site_of


@pytest.mark.parametrize(
    "line",
    [
        "    async def target(self):",
        "class target:",
        "export default async function target(a) {",
        "export const target = async (a: number) => {",
        "  async target(id: string): Promise<void> {",
        "export class target extends Base {",
        "func (s *Server) target(w io.Writer) error {",
        "type target struct {",
        "pub(crate) fn target<T>(x: T) {",
        "    public static Map<String, int[]> target(String a)",
        "static const char *target(int a)",
        "int Shop::target(int a) {",
        "  def self.target",
        "    override suspend fun target() = 1",
        "target() {",
        "CREATE TABLE IF NOT EXISTS target (",
    ],
)
def test_definitions_are_found_in_many_languages(line):
    assert defined_name(line) == "target"


@pytest.mark.parametrize(
    "line",
    [
        "  if (ready) {",
        "} else if (x) {",
        "    return target(a)",
        "  target(a);",
        "  type of the value to use",
        "x = 1",
    ],
)
def test_other_lines_define_nothing(line):
    assert defined_name(line) is None


def test_a_definition_keeps_its_comment_and_knows_its_class():
    body = "        pass\n" * 9
    text = f"class Cart:\n    def add(self):\n{body}\n    # Why.\n    @cached\n    def total(self):\n{body}"
    assert [chunk[:4] for chunk in chunks_of("cart.py", text)] == [
        (1, 11, ("Cart", "add"), ()),
        (13, 24, ("total",), ("Cart",)),
    ]


@given(
    st.lists(
        st.sampled_from(["", " ", "def f():", "  @x", "# y", "  z" * 90, "\f", "a\rb", "}"]), max_size=200
    )
)
def test_each_line_with_text_is_in_exactly_one_chunk(lines):
    chunks = list(chunks_of("a.py", "\n".join(lines)))
    numbered = [pair for chunk in chunks for pair in enumerate(chunk.text.split("\n"), chunk.start_line)]
    assert [pair for pair in numbered if pair[1]] == [pair for pair in enumerate(lines, 1) if pair[1].strip()]
    assert all(chunk.end_line - chunk.start_line == chunk.text.count("\n") < MOST_LINES for chunk in chunks)


def test_identifiers_are_split_and_also_kept_whole():
    assert (
        words("parseHTTPHeader(__max_age, URLs)") == "parse http header parsehttpheader max age maxage urls"
    )


@pytest.mark.parametrize(
    ("api_url", "site"),
    [
        (None, "https://github.com"),
        ("https://api.acme.ghe.com/", "https://acme.ghe.com"),
        ("https://git.example.com/api/v3", "https://git.example.com"),
    ],
)
@pytest.mark.parametrize("told", [None, "https://other.example/acme/site.git", "file:///srv/git", "http://["])
def test_code_is_fetched_from_the_sources_own_host(api_url, site, told):
    assert str(git_url(site_of(api_url), "acme/site", told)) == f"{site}/acme/site.git"
