import re

from tests.support import ROOT
from webapp.config import Config


def test_every_variable_has_one_row_and_no_row_is_stale():
    first_cells = re.findall(r"(?m)^\| (.*?) \|", (ROOT / "docs/settings.md").read_text())
    listed = re.findall(r"`([A-Z_]+)`", " ".join(first_cells))
    read = {
        field.validation_alias or f"TREADLE_{name.upper()}"
        for name, field in Config.model_fields.items()
    }
    read |= {*re.findall(r"TREADLE_\w+", (ROOT / ".env.example").read_text())}
    read |= {"TREADLE_URL", "TREADLE_TOKEN"}
    assert len(listed) == len(set(listed))
    assert read - set(listed) == set()
    assert {name for name in listed if name.startswith("TREADLE_")} - read == set()
