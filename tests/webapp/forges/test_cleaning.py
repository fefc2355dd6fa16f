import pytest

from agent_worker.errors import TreadleError
from tests.support.github import key_pair
from webapp.forges import cleaning


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("", "https://github.com"),
        ("github.com/org/shop", "https://github.com"),
        ("git@github.com:org/shop.git", "https://github.com"),
        ("<https://API.github.com/>", "https://github.com"),
        ("https://api.acme.ghe.com", "https://acme.ghe.com"),
        ("https://me:pass@git.acme.test:443/api/v3/", "https://git.acme.test"),
        ("git.acme.test:8443", "https://git.acme.test:8443"),
    ],
)
def test_github_s_address_as_it_is_pasted(typed, url):
    assert cleaning.forge_urls(typed, is_github=True) == [url]


def test_gitea_may_lie_under_a_path():
    found = cleaning.forge_urls("acme.test/git/?tab=1", is_github=False)
    assert found == ["https://acme.test", "https://acme.test/git"]


@pytest.mark.parametrize(
    "typed", ["", "ftp://a.test", "a b", "http://a:port", "http://[", "a..b", "a\0", "github.com"]
)
def test_what_is_no_address_of_a_gitea(typed):
    with pytest.raises(TreadleError):
        cleaning.forge_urls(typed, is_github=False)


def test_a_private_key_survives_pasting():
    key = key_pair()[0]
    for pasted in (key.replace("\n", "\r\n"), f'KEY="{key}"'.replace("\n", "\\n")):
        assert cleaning.clean_private_key(pasted) == key
    with pytest.raises(TreadleError, match=r"whole \.pem"):
        cleaning.clean_private_key(key[:100] + key[200:])


@pytest.mark.parametrize(
    "clean",
    [
        cleaning.clean_token,
        cleaning.clean_handle,
        cleaning.clean_app_id,
        cleaning.clean_private_key,
    ],
)
@pytest.mark.parametrize("typed", ["", "two words", "line\nbreak", "é"])
def test_other_fields_refuse_what_cannot_be_right(clean, typed):
    with pytest.raises(TreadleError):
        clean(typed)
