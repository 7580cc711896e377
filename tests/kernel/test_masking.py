import pytest

from segue._kernel.errors import MAX_DESCRIPTION, describe
from segue._kernel.masking import masked


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("for url 'http://h.example/r?api_key=S3C&page=S3C'", "for url 'http://h.example/r?api_key=***&page=***'"),
        ("postgresql://app:S@3/C@db.example/crm is down", "postgresql://***@db.example/crm is down"),
        ("redis://:S3C@h.example", "redis://***@h.example"),
        ("https://S3C@h.example/a#access_token=S3C", "https://***@h.example/a#access_token=***"),
        ("with url: /rates?k=S3C (Caused by", "with url: /rates?k=*** (Caused by"),
        ("{'Authorization': 'Token S3C', 'Accept': 'a'}", "{'Authorization': '***', 'Accept': 'a'}"),
        ('{"x-api-key":"S3C"}', '{"x-api-key":"***"}'),
        ("[(b'proxy-authorization', b'Basic S3C')]", "[(b'proxy-authorization', b'***')]"),
        ("Authorization: Digest a=S3C, b=S3C\nHost: h", "Authorization: ***\nHost: h"),
        ("Set-Cookie: id=S3C", "Set-Cookie: ***"),
        ("X-Api-Key: S3C was refused", "X-Api-Key: *** was refused"),
        ("Illegal header value b'Bearer sk-S3C\\n'", "Illegal header value b'Bearer ***\\n'"),
        ("host=db password=S3C dbname=crm", "host=db password=*** dbname=crm"),
        ("{'Ocp-Apim-Subscription-Key': 'S3C'}", "{'Ocp-Apim-Subscription-Key': '***'}"),
        ("AccountName=a;AccountKey=S3C==;Suffix=b", "AccountName=a;AccountKey=***;Suffix=b"),
        ("aws_secret_access_key='S3C'", "aws_secret_access_key='***'"),
        ("bad key sk-proj-S3CS3CS3CS3CS3C, task-runner", "bad key sk-***, task-runner"),
        ("token=S3CS3CS3C after token=comma", "token=*** after token=comma"),
    ],
)
def test_credentials_are_masked_and_the_rest_is_kept(text, shown):
    assert masked(text) == masked(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "Basic authentication failed",
        "wrong password: try again",
        "http://h.example:80/@ana",
        "is a=b? Ask ana@h.example",
    ],
)
def test_plain_words_are_left_alone(text):
    assert masked(text) == text


def test_a_long_text_is_not_cut_in_the_middle_of_a_password():
    described = describe(ValueError("x" * (MAX_DESCRIPTION - 17) + " https://app:S3CRET@h.example"))
    assert "S3C" not in described and described.endswith("characters)")
