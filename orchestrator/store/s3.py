"""A store under an S3 prefix, on AWS or any compatible server. Endpoint and credentials come from the environment."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, PartialCredentialsError
from s3transfer.exceptions import RetriesExceededError

from orchestrator.store.base import Outage, Store
from trainables.errors import InputError

# S3's error codes, by what they mean here.
ABSENT = ("NoSuchKey", "404")
TAKEN = ("PreconditionFailed", "ConditionalRequestConflict")
UNSUPPORTED = ("NotImplemented", "InvalidArgument", "InvalidRequest")


@dataclass(frozen=True)
class S3Store(Store):
    """A store under a prefix of an S3 bucket."""

    bucket: str
    prefix: str  # empty, or ending in /

    @classmethod
    def open(cls, uri: str) -> Self:
        """Tries the bucket once, so that a wrong name, endpoint or key is refused at once."""
        bucket, _, prefix = uri.removeprefix("s3://").partition("/")
        if not re.fullmatch(r"[\w.-]+", bucket):
            raise InputError("Write the store as s3://BUCKET/PREFIX. Credentials go in the AWS_* variables.")
        store = cls(bucket, f"{prefix.strip('/')}/".lstrip("/"))
        try:
            _client(attempts=2, read_timeout=4).list_objects_v2(Bucket=bucket, Prefix=store.prefix, MaxKeys=1)
        except (NoCredentialsError, PartialCredentialsError):
            raise InputError(f"No credentials for {uri}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.") from None
        except (BotoCoreError, ValueError) as error:
            raise InputError(f"Cannot reach {uri} ({type(error).__name__}). Check AWS_ENDPOINT_URL.") from None
        except ClientError as error:
            if _code(error) == "NoSuchBucket":
                raise InputError(f"There is no bucket {bucket!r}. Create it, or check AWS_ENDPOINT_URL.") from None
            raise InputError(f"{uri} refused the request ({_code(error)}). Check the AWS credentials.") from None
        return store

    @cached_property
    def _s3(self) -> Any:
        return _client(attempts=3, read_timeout=60)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker makes its own client, with its own machine's credentials."""
        return S3Store, (self.bucket, self.prefix)

    def address(self, key: str = "") -> str:
        return f"s3://{self.bucket}/{self.prefix}{key}"

    def read(self, key: str) -> bytes | None:
        with self._request(key, ignored=ABSENT):
            return self._s3.get_object(Bucket=self.bucket, Key=self.prefix + key)["Body"].read()
        return None

    def write(self, key: str, content: bytes) -> None:
        with self._request(key):
            self._s3.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=content)

    def write_if(self, key: str, content: bytes, allowed: Callable[[], bool]) -> None:
        seen = self.versions(key).get(key)
        unchanged = {"IfMatch": seen} if seen else {"IfNoneMatch": "*"}
        if allowed():
            with self._request(key, ignored=(*TAKEN, *ABSENT, *UNSUPPORTED)):
                self._s3.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=content, **unchanged)
                return
        # The condition failed on an earlier driver's last write or on our own retry, or the server lacks If-Match.
        if allowed():
            self.write(key, content)

    def create(self, key: str, content: bytes) -> bool:
        with self._request(key, ignored=TAKEN):
            self._s3.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=content, IfNoneMatch="*")
            return True
        return self.read(key) == content  # a retry may have met this very write

    def upload(self, key: str, file: Path) -> None:
        with self._request(key):
            self._s3.upload_file(str(file), self.bucket, self.prefix + key)

    def download(self, key: str, file: Path) -> bool:
        with self._request(key, ignored=ABSENT):
            self._s3.download_file(self.bucket, self.prefix + key, str(file))
            return True
        return False

    def keys(self, folder: str) -> list[str]:
        return sorted(item["Key"].removeprefix(self.prefix) for item in self._listing(f"{folder}/", "Contents"))

    def versions(self, start: str) -> dict[str, str]:
        """The ETag of every object whose key begins with `start`."""
        return {item["Key"].removeprefix(self.prefix): item["ETag"] for item in self._listing(start, "Contents")}

    def folders(self, folder: str = "") -> list[str]:
        listed = self._listing(f"{folder}/", "CommonPrefixes", Delimiter="/")
        return sorted(item["Prefix"].split("/")[-2] for item in listed)

    def delete(self, key: str) -> None:
        with self._request(key, ignored=ABSENT):
            self._s3.delete_object(Bucket=self.bucket, Key=self.prefix + key)

    def _listing(self, start: str, part: str, **options: str) -> list[Any]:
        with self._request(start):
            prefix = self.prefix + start.lstrip("/")
            pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix, **options)
            return [item for page in pages for item in page.get(part, [])]

    @contextmanager
    def _request(self, key: str, ignored: tuple[str, ...] = ()) -> Iterator[None]:
        """Leaves the block quietly on the `ignored` error codes, and turns every other error into an `Outage`.

        Even a refusal may be temporary: a restarting server denies its buckets, and credentials get renewed.
        The server's messages are left out, since they may quote a credential.
        """
        try:
            yield
        except ClientError as error:
            if _code(error) not in ignored:
                raise Outage(f"S3 refused {self.address(key)}: {_code(error)}.") from None
        except (BotoCoreError, Boto3Error, RetriesExceededError) as error:
            raise Outage(f"S3 failed on {self.address(key)}: {type(error).__name__}.") from None


def _client(attempts: int, read_timeout: int) -> Any:
    config = Config(
        connect_timeout=4,
        read_timeout=read_timeout,
        max_pool_connections=16,
        retries={"mode": "standard", "total_max_attempts": attempts},
        # boto3's default checksums break some vendors' servers, and checkpoints carry hashes of their own.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return boto3.Session().client("s3", config=config)


def _code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")
