import codecs

import pytest

from segue._text import decode

MARKED = ("utf-8-sig", "utf-16", "utf-32")
SHORT = ("", "a", "é", "£5", "a;é", "café", "Zoë\n", "“x” – y", "é\x1a", "\x1e{}", "a\x1b[31mé", "a+AGE-b ~{ab~}")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", *MARKED])
def test_short_and_misleading_texts_are_read_as_they_were_written(encoding):
    for text in (*SHORT, "BM,é\n", '<meta charset="koi8-r">é', "# coding: latin-1\né€", "a,b\n" * 90_000 + "é"):
        assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", *MARKED])
def test_unicode_needs_no_mark(encoding):
    for text in ("Zoë\n", "name,x\n日本語,中文\n", "- say: Привет 😀\n", "id,name\n1,Zoë\n\x1a"):
        assert decode(text.encode(encoding)) == text


def test_line_ends_marks_and_stray_bytes():
    assert decode(codecs.BOM_UTF8 * 2 + b"a\r\nb\rc\r\r\nd") == "a\nb\nc\nd"
    assert decode(codecs.BOM_UTF8 + b"caf\xe9 noir") == "café noir"
    assert decode(b"x\x81y\xe9\n") == "x\ufffdyé\n"
    assert decode("abc def".encode("utf-16")[:-1]) == "abc de\ufffd"
