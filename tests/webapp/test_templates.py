from pathlib import Path

TEMPLATES = Path(__file__).parents[2] / "templates"


def test_no_line_of_a_template_passes_120_columns():
    """djlint wraps attributes, but leaves a long line of text or tags as it is."""
    lines = [line for path in TEMPLATES.rglob("*.html") for line in path.read_text().splitlines()]
    assert lines
    assert [line for line in lines if len(line) > 120] == []
