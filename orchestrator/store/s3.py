"""A store under an S3 prefix, on AWS or any compatible server. Endpoint and credentials come from the environment."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from boto3.exceptions import Boto3Error
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, PartialCredentialsError
from s3transfer.exceptions import RetriesExceededError

from orchestrator.store.base import TEMPORARY, Outage, Store, StoreError
from orchestrator.store.s3_client import s3_client
from trainables.errors import InputError

# S3's error codes, by what they mean here.
ABSENT = ("NoSuchKey", "404")
TAKEN = ("PreconditionFailed", "ConditionalRequestConflict")
UNSUPPORTED = ("NotImplemented", "InvalidArgument", "InvalidRequest", "MethodNotAllowed")
DENIED = ("AccessDenied", "403")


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
            s3_client(attempts=2, read_timeout=4).list_objects_v2(Bucket=bucket, Prefix=store.prefix, MaxKeys=1)
        except (NoCredentialsError, PartialCredentialsError):
            raise InputError(f"No credentials for {uri}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.") from None
        except (BotoCoreError, ValueError) as error:
            raise InputError(f"Cannot reach {uri} ({type(error).__name__}). Check AWS_ENDPOINT_URL.") from None
        except ClientError as error:
            if _code(error) == "NoSuchBucket":
                raise InputError(f"There is no bucket {bucket!r}. Create it, or check AWS_ENDPOINT_URL.") from None
            if error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500:
                raise Outage(f"The server of {uri} is failing ({_code(error)}). Try again later.") from None
            raise InputError(f"{uri} refused the request ({_code(error)}). Check the AWS credentials.") from None
        return store

    @cached_property
    def _s3(self) -> Any:
        return s3_client(attempts=3, read_timeout=60)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker makes its own client, with its own machine's credentials."""
        return S3Store, (self.bucket, self.prefix)

    def address(self, key: str = "") -> str:
        return f"s3://{self.bucket}/{self.prefix}{key}"

    def read(self, key: str) -> bytes | None:
        with self._request(key, ignored=("NoSuchKey",)):  # a bare 404 comes from a proxy whose server is away
            return self._s3.get_object(Bucket=self.bucket, Key=self.prefix + key)["Body"].read()
        return None

    def write(self, key: str, content: bytes) -> None:
        with self._request(key):
            self._s3.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=content)

    def write_if(self, key: str, content: bytes, allowed: Callable[[], bool]) -> None:
        seen = self._etag(key)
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
            try:
                self._s3.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=content, IfNoneMatch="*")
            except ClientError as error:
                if _code(error) != "NotImplemented":
                    raise
                raise StoreError(
                    f"The server of {self.address()} has no conditional writes (If-None-Match), which keep two drivers "
                    "from running one sweep. Upgrade it, or use a folder as the store."
                ) from None
            return True
        return self.read(key) == content  # a retry may have met this very write

    def upload(self, key: str, file: Path) -> None:
        with self._request(key):
            self._s3.upload_file(str(file), self.bucket, self.prefix + key)

    def download(self, key: str, file: Path) -> bool:
        with self._request(key, ignored=ABSENT):
            self._s3.download_file(self.bucket, self.prefix + key, str(file))
            return True
        # That was the answer to a HEAD, which is the same for a missing bucket as for a missing object.
        with self._request(key, ignored=("NoSuchKey",)):
            self._s3.get_object(Bucket=self.bucket, Key=self.prefix + key)["Body"].close()
            raise Outage(f"S3 both has and lacks {self.address(key)}.")
        return False

    def keys(self, folder: str) -> list[str]:
        names = ((key, key.rpartition("/")[2]) for key in self._etags_below(folder))
        return sorted(key for key, name in names if name and not name.startswith("."))

    def versions(self, path: str) -> dict[str, str]:
        """The ETag of the object at a path, and of every object below it."""
        own = self._etag(path) if path else None
        return self._etags_below(path) | ({path: own} if own else {})

    def folders(self, folder: str = "") -> list[str]:
        pages = self._pages("list_objects_v2", folder, Delimiter="/")
        names = (item["Prefix"].split("/")[-2] for page in pages for item in page.get("CommonPrefixes", []))
        return sorted(filter(None, names))

    def delete(self, key: str) -> None:
        with self._request(key, ignored=ABSENT):
            self._s3.delete_object(Bucket=self.bucket, Key=self.prefix + key)

    def erase(self, folder: str, last: str = "") -> str | None:
        self.drop_unfinished(folder)
        locked = self._erase(folder, lambda key: key != last) + self._erase(folder, lambda key: key == last)
        if locked:
            return (
                f"{locked} old versions remain under {self.address(folder)}/, and may hold images. The bucket locks "
                "them, or these credentials lack s3:DeleteObjectVersion. Ask its administrator to remove them."
            )
        if not self._pages("list_object_versions", folder, (*DENIED, *UNSUPPORTED)) and self._may_keep_versions():
            return (
                f"If the bucket is versioned, old versions remain under {self.address(folder)}/, and may hold images. "
                "These credentials cannot list them (s3:ListBucketVersions). Ask its administrator to remove them."
            )
        return None

    def drop_unfinished(self, folder: str) -> None:
        for page in self._pages("list_objects_v2", folder, Delimiter="/"):
            for item in page.get("Contents", []):
                if TEMPORARY.fullmatch(item["Key"].rpartition("/")[2]):
                    self.delete(item["Key"].removeprefix(self.prefix))
        optional = (*DENIED, *UNSUPPORTED, "NoSuchUpload")
        for page in self._pages("list_multipart_uploads", folder, optional):
            for upload in page.get("Uploads", []):
                with self._request(folder, ignored=optional):
                    self._s3.abort_multipart_upload(Bucket=self.bucket, Key=upload["Key"], UploadId=upload["UploadId"])

    def _erase(self, folder: str, chosen: Callable[[str], bool]) -> int:
        """Deletes the chosen keys of a folder with all their versions. Returns how many versions were refused."""
        with ThreadPoolExecutor(8) as pool:  # one request each, since not every server takes a batch
            list(pool.map(self.delete, filter(chosen, self._etags_below(folder))))
            pages = self._pages("list_object_versions", folder, (*DENIED, *UNSUPPORTED))

            def listed(part: str) -> list[Any]:
                items = (item for page in pages for item in page.get(part, []))
                return [item for item in items if chosen(item["Key"].removeprefix(self.prefix))]

            versions = listed("Versions")
            deleted = pool.map(self._delete_version, versions)
            refused = [version["Key"] for version, gone in zip(versions, deleted, strict=True) if not gone]
            # Without its delete marker, a version that remains would be the current one again.
            hiding = set(refused)
            list(pool.map(self._delete_version, [one for one in listed("DeleteMarkers") if one["Key"] not in hiding]))
        return len(refused)

    def _delete_version(self, version: dict[str, str]) -> bool:
        with self._request(version["Key"].removeprefix(self.prefix), ignored=(*DENIED, *UNSUPPORTED)):
            self._s3.delete_object(Bucket=self.bucket, Key=version["Key"], VersionId=version["VersionId"])
            return True
        return False

    def _may_keep_versions(self) -> bool:
        with self._request("", ignored=UNSUPPORTED):
            try:
                return "Status" in self._s3.get_bucket_versioning(Bucket=self.bucket)
            except ClientError as error:
                if _code(error) in DENIED:
                    return True
                raise
        return False

    def _etag(self, key: str) -> str | None:
        with self._request(key, ignored=ABSENT):
            return self._s3.head_object(Bucket=self.bucket, Key=self.prefix + key)["ETag"]
        return None

    def _etags_below(self, folder: str) -> dict[str, str]:
        items = (item for page in self._pages("list_objects_v2", folder) for item in page.get("Contents", []))
        return {item["Key"].removeprefix(self.prefix): item["ETag"] for item in items}

    def _pages(self, listing: str, folder: str, ignored: tuple[str, ...] = (), **options: str) -> list[Any]:
        """A listing has at least one page, unless it met an `ignored` error. Directory buckets list only folders."""
        with self._request(folder, ignored):
            prefix = self.prefix + f"{folder.rstrip('/')}/".lstrip("/")
            return list(self._s3.get_paginator(listing).paginate(Bucket=self.bucket, Prefix=prefix, **options))
        return []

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


def _code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")
