"""The tests' settings, on the PostgreSQL server that the test which started this run has made."""

import os

import dj_database_url

from tests.settings import *  # noqa: F403

DATABASES = {"default": dj_database_url.parse(os.environ["TEST_DATABASE_URL"])}
DATABASES["default"]["ENGINE"] = "tests.support.flushable.postgres"
DATABASES["default"]["TEST"] = {"TEMPLATE": "migrated"}  # From the `migrated_postgres` fixture.
