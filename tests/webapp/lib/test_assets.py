from shutil import copytree

from webapp.lib.assets import version_of


def test_the_version_follows_the_content_of_every_file_and_not_their_place(tmp_path):
    (one := tmp_path / "one/js").mkdir(parents=True)
    (one / "page.js").write_text("old")
    two = copytree(one.parent, tmp_path / "two")
    assert version_of(one.parent) == version_of(two)
    (two / "js/page.js").write_text("new")
    assert version_of(one.parent) != version_of(two)
