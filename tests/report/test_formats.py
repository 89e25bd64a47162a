import json
import re
from html.parser import HTMLParser

import pytest
from support import GUARDED, PARSER, RANKING_ONLY, UNGUARDED

HOSTILE_NAME = "a\x1b[2J\n::error::x,<b>.c"
HOSTILE_CODE = 'int f(void) { return puts("\x1b]0;title\x07\u202e</pre><script>alert(1)</script>"); }\n'


@pytest.fixture
def hostile(project):
    (project / HOSTILE_NAME).write_text(HOSTILE_CODE)
    (project / "blob.c").write_bytes(b"\0")


def test_text_is_compiler_style_with_a_snippet_and_a_summary(repo, run, monkeypatch):
    repo.commit({"src/a.c": GUARDED})
    repo.stage({"src/a.c": UNGUARDED})
    monkeypatch.chdir("src")
    text = run("scan", "--staged", RANKING_ONLY).stdout
    assert re.match(r"a\.c:4:5: warning: This edit to copy_name removes .* \[risky-edit", text)
    assert "- | if (length > sizeof(record->name) || length > size)" in text
    assert "> 4 | memcpy(record->name, data + 1, length);" in text
    assert "not proofs" in text
    assert text.splitlines()[-1].startswith("1 finding in 1 function of 1 file (staged changes)")


def test_one_scan_writes_every_output_and_still_prints(project, run):
    (project / "a.c").write_text(PARSER)
    names = ["out/r.sarif", "r.json", "r.html", "r.txt"]
    printed = run("scan", RANKING_ONLY, "--top", 1, *(f"--output={name}" for name in names)).stdout
    assert (project / "r.txt").read_text() == printed
    assert all("image_decode" in (project / name).read_text() for name in names)
    assert json.loads((project / names[0]).read_text())["version"] == "2.1.0"


@pytest.mark.parametrize("name", ["text", "json", "sarif", "github", "html"])
def test_every_format_lists_skips_and_holds_no_control_character(hostile, run, name):
    output = run("scan", "--max-fpr", 1, "--format", name).stdout
    assert "blob.c" in output
    assert not re.search("[\x00-\x08\x0b-\x1f\u202e]|\n::error", output)


def test_annotations_escape_their_properties(hostile, run):
    warning, notice = run("scan", "--max-fpr", 1, "--format", "github").stdout.splitlines()
    assert warning.startswith(
        r"::warning title=vulnscan risky-function,file=a\x1b[2J\n%3A%3Aerror%3A%3Ax%2C<b>.c,line=1,"
    )
    assert notice.startswith("::notice ")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_html_keeps_source_as_text_and_loads_nothing(hostile, run):
    page = Page(run("scan", "--format", "html").stdout)
    assert "<script>alert(1)</script>" in page.text
    assert [tag for tag, _ in page.tags].count("script") == 1
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)


def test_html_ranks_functions_and_shades_lines(project, run):
    (project / "a.c").write_text(PARSER)
    page = Page(run("scan", RANKING_ONLY, "--top", 1, "--format", "html").stdout)
    locations = [attributes["data-location"] for _, attributes in page.tags if "data-location" in attributes]
    assert (locations[0], len(locations)) == ("a.c image_decode", 3)
    assert any(attributes.get("style") == "--heat:1.0" for _, attributes in page.tags)
