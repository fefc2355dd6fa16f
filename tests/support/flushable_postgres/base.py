from django.db.backends.postgresql import base, operations

from webapp.accounts.triggers import without_triggers


class Operations(operations.DatabaseOperations):
    def execute_sql_flush(self, sql_list):
        with without_triggers(self.connection):
            super().execute_sql_flush(sql_list)


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = Operations
