"""A boto3 client that follows the user's AWS settings, with defaults that suit other vendors' servers too."""

import hashlib
import os
from base64 import b64encode
from functools import partial
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit

import boto3
import botocore.session
from botocore.config import Config

CHECKSUM_SETTINGS = ("request_checksum_calculation", "response_checksum_validation")
AWS_DOMAINS = (".amazonaws.com", ".amazonaws.com.cn", ".api.aws")


def s3_client(attempts: int, read_timeout: int) -> Any:
    """boto3's default checksums break some vendors' servers. There, unless the user chooses, Content-MD5 is sent."""
    settings = botocore.session.get_session()
    make = partial(boto3.Session(botocore_session=settings).client, "s3")
    config = Config(
        connect_timeout=4,
        read_timeout=read_timeout,
        max_pool_connections=16,
        retries={"mode": "standard", "total_max_attempts": attempts},
    )
    client = make(config=config)
    if str(urlsplit(client.meta.endpoint_url).hostname).endswith(AWS_DOMAINS):
        return client

    profile = settings.get_scoped_config()
    unset = [name for name in CHECKSUM_SETTINGS if name not in profile and f"AWS_{name.upper()}" not in os.environ]
    client = make(config=config.merge(Config(**dict.fromkeys(unset, "when_required"))))
    if "request_checksum_calculation" in unset:
        for operation in ("PutObject", "UploadPart"):
            client.meta.events.register(f"before-call.s3.{operation}", _add_md5)
    return client


def _add_md5(params: dict[str, Any], **_: object) -> None:
    """Every server takes this checksum, and a bucket with Object Lock refuses a write that has none."""
    body = BytesIO(params["body"]) if isinstance(params["body"], bytes) else params["body"]
    start, digest = body.tell(), hashlib.md5(usedforsecurity=False)
    for chunk in iter(partial(body.read, 2**20), b""):
        digest.update(chunk)
    body.seek(start)
    params["headers"]["Content-MD5"] = b64encode(digest.digest()).decode()
