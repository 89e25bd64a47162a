import pytest

from vulnscan.sources.decoding import decode

TEXT = "int größe; // “€”\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", [TEXT, ""])
def test_byte_order_mark_selects_the_encoding(encoding, text):
    assert decode(("\ufeff" + text).encode(encoding)) == text


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (TEXT.encode("cp1252"), TEXT),
        (TEXT.encode() + b"// caf\xe9\x81\n", TEXT + "// café\x81\n"),
        (b"\0int a;", "\0int a;"),
        (b"\n\0int a;", "\n\0int a;"),
        (TEXT.encode("utf-16") + b"x", TEXT + "x"),
    ],
    ids=["windows-1252", "mixed", "first-byte-nul", "second-byte-nul", "truncated-utf-16"],
)
def test_stray_bytes_do_not_change_the_rest_of_the_file(content, expected):
    assert decode(content) == expected
