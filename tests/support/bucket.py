"""An S3 stand-in on loopback."""

import subprocess
import sys

import boto3

from tests.support import free_port, listening, servers

KEYS = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}


def use_bucket(install):
    """Gives the install an empty bucket as its storage, and returns the bucket."""
    port = free_port()
    argv = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    install.enter_context(servers.running(argv, lambda: listening(port), stderr=subprocess.DEVNULL))
    url = f"http://127.0.0.1:{port}"
    bucket = boto3.resource("s3", "us-east-1", endpoint_url=url, **KEYS).Bucket("files")
    bucket.create()
    install.env |= {name.upper(): value for name, value in KEYS.items()} | {
        "AWS_ENDPOINT_URL": url,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "TREADLE_STORAGE_URL": "s3://files/treadle",
        "TREADLE_SECRET_KEY": "a key for every host",
    }
    return bucket
