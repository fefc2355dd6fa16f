from django.db.backends.sqlite3 import base, operations

from tests.support.flushable import Flushing


class Operations(Flushing, operations.DatabaseOperations):
    pass


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = Operations
