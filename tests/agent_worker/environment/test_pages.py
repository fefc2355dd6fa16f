import pytest

from agent_worker.environment.file import BadFile, parse
from agent_worker.environment.pages import pages_problem, read_pages

HOME = "http://localhost:5173/"


@pytest.mark.parametrize(
    ("typed", "pages"),
    [
        ("localhost:5173", [HOME]),
        (f"- {HOME}  # Home\r\n- /cart?a=1,2\r\n\r\n/", [HOME, f"{HOME}cart?a=1,2"]),
        (f'"{HOME}", /#/cart; 127.0.0.1:6006', [HOME, f"{HOME}#/cart", "http://127.0.0.1:6006/"]),
    ],
)
def test_pages_are_read_as_people_type_them(typed, pages):
    assert read_pages(typed) == pages


@pytest.mark.parametrize(
    ("server", "pages", "words"),
    [
        ("vite", "", "Name a page"),
        ("", HOME, "need the command"),
        ("vite", "/cart", "first page with its port"),
        ("vite", "https://shop.test/", "not a path or an address in the sandbox"),
        ("vite", f"{HOME} //shop.test/", "not a path or an address in the sandbox"),
        ("vite", "localhost:port", "not a path or an address in the sandbox"),
        ("vite", f"{HOME} /a /b /c /d /e /f", "at most 6"),
    ],
)
def test_a_mistake_is_named(server, pages, words):
    assert words in pages_problem(server, pages)


def test_the_environment_file_names_a_dev_server():
    found = parse(b'dev_server = "vite"\npages = ["localhost:5173", "/cart"]')
    assert (found.dev_server, read_pages(found.pages)) == ("vite", [HOME, f"{HOME}cart"])
    with pytest.raises(BadFile, match="Name a page"):
        parse(b'dev_server = "vite"')
