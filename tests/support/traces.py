"""Searches an install's files, database, Redis and bucket for something that must not be there."""

import base64
import os
import socket
import sqlite3
import subprocess
import threading
import zlib
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import redis

from tests.support import eventually


def places(sources, secret):
    """Names the sources that hold it as it is, as PostgreSQL prints bytes, or in Base64."""
    shifted = (base64.b64encode(b"x" * shift + secret)[4:-4] for shift in range(3))
    forms = (secret, secret.hex().encode(), *shifted)
    return [place for place, data in sources if any(form in data for form in forms)]


def files(*folders):
    for folder in folders:
        for path in Path(folder).rglob("*"):
            try:
                yield path, os.fsencode(path) + (path.read_bytes() if path.is_file() else b"")
                if path.name == "HEAD" and (path.parent / "objects").is_dir():
                    every_object = ["cat-file", "--batch-all-objects", "--batch"]
                    argv = ["git", "--git-dir", path.parent, *every_object]
                    yield path.parent, subprocess.run(argv, capture_output=True).stdout
            except FileNotFoundError:
                continue


def query(install, sql):
    if url := install.env.get("DATABASE_URL"):
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []
    with closing(sqlite3.connect(install.home / "treadle.sqlite3")) as connection:
        return connection.execute(sql).fetchall()


def dump(install):
    if "DATABASE_URL" not in install.env:
        with closing(sqlite3.connect(install.home / "treadle.sqlite3")) as connection:
            yield "dump", "\n".join(connection.iterdump()).lower().encode()
        return
    tables = query(install, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    every_row = " UNION ALL ".join(f"SELECT '{name}', t::text FROM {name} t" for (name,) in tables)
    yield from ((table, row.encode()) for table, row in query(install, every_row))
    with redis.Redis.from_url(install.env["REDIS_URL"]) as store:
        store.config_set("rdbcompression", "no")
        for key in store.scan_iter():
            yield key, key + (store.dump(key) or b"")


def postgres_files(install):
    query(install, "CHECKPOINT")
    [(folder,)] = query(install, "SHOW data_directory")
    [(oid,)] = query(install, "SELECT oid FROM pg_database WHERE datname = current_database()")
    return files(f"{folder}/base/{oid}", f"{folder}/pg_wal")


def objects(bucket):
    """Yields each object, and for a git pack also what it holds."""
    for each in bucket.objects.all():
        data = each.get()["Body"].read()
        yield each.key, each.key.encode() + data + (_unpacked(data) if data[:4] == b"PACK" else b"")


def _unpacked(pack):
    found = b""
    for start in range(len(pack)):
        with suppress(zlib.error):
            found += zlib.decompressobj().decompress(pack[start:])
    return found


@contextmanager
def redis_traffic(url):
    """Yields a function that returns every command that this Redis has been sent."""
    heard, address = bytearray(), urlsplit(url)

    def listen():
        while data := monitor.recv(65536):
            heard.extend(data)

    def so_far():
        store.echo(last := os.urandom(8).hex())
        eventually(lambda: last.encode() in heard)
        return bytes(heard)

    with (
        socket.create_connection((address.hostname, address.port)) as monitor,
        redis.Redis.from_url(url) as store,
    ):
        monitor.sendall(b"MONITOR\r\n")
        assert monitor.recv(5) == b"+OK\r\n"
        (listener := threading.Thread(target=listen)).start()
        try:
            yield so_far
        finally:
            monitor.shutdown(socket.SHUT_RDWR)
            listener.join()
