"""Databases that can be emptied between tests, which the audit log's triggers would refuse."""

from webapp.accounts.triggers import add_triggers, drop_triggers


class Flushing:
    def execute_sql_flush(self, sql_list):
        drop_triggers(self.connection)
        try:
            super().execute_sql_flush(sql_list)
        finally:
            add_triggers(self.connection)
