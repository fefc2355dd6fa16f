"""Each database's own full-text index over the entries' tokens."""

from typing import Any

from django.db import migrations

CREATE = {
    "sqlite": [
        """CREATE VIRTUAL TABLE oversight_fts USING fts5(
            tokens, content=oversight_entry, content_rowid=id,
            tokenize=ascii, detail=none, columnsize=0)""",
        """CREATE TRIGGER oversight_fts_insert AFTER INSERT ON oversight_entry BEGIN
            INSERT INTO oversight_fts(rowid, tokens) VALUES (new.id, new.tokens);
        END""",
        """CREATE TRIGGER oversight_fts_delete AFTER DELETE ON oversight_entry BEGIN
            INSERT INTO oversight_fts(oversight_fts, rowid, tokens)
            VALUES ('delete', old.id, old.tokens);
        END""",
    ],
    "postgresql": [
        """ALTER TABLE oversight_entry ADD COLUMN vector tsvector
            GENERATED ALWAYS AS (array_to_tsvector(string_to_array(tokens, ' '))) STORED""",
        # So that the planner tells a rare word from a common one.
        "ALTER TABLE oversight_entry ALTER COLUMN vector SET STATISTICS 1000",
        "CREATE INDEX oversight_fts ON oversight_entry USING gin (vector)",
    ],
}
DROP = {
    "sqlite": [
        "DROP TRIGGER oversight_fts_insert",
        "DROP TRIGGER oversight_fts_delete",
        "DROP TABLE oversight_fts",
    ],
    "postgresql": ["ALTER TABLE oversight_entry DROP COLUMN vector"],
}


def run(statements: dict[str, list[str]]) -> Any:
    def operation(apps: Any, editor: Any) -> None:
        for statement in statements[editor.connection.vendor]:
            editor.execute(statement)

    return operation


class Migration(migrations.Migration):
    dependencies = [("oversight", "0001_initial")]
    operations = [migrations.RunPython(run(CREATE), run(DROP))]
