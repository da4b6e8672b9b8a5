"""Buckets as hospitals and universities have them. Where SeaweedFS is more lenient than AWS, a gateway is as strict."""

import os
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

import boto3
import pytest

from orchestrator.records.lease import Lease
from orchestrator.records.storage import Records
from orchestrator.remote.doctor import examine_here
from orchestrator.store import open_store
from orchestrator.store.base import Outage
from orchestrator.store.s3_client import s3_client
from tests.gateway import LOSE_REPLY, Gateway


@pytest.fixture
def gateway(s3_server, s3_uri, monkeypatch):
    with Gateway(s3_server.port) as made:
        monkeypatch.setenv("AWS_ENDPOINT_URL", made.url)
        yield made


@pytest.fixture
def s3(s3_uri):
    return boto3.Session().client("s3")


@pytest.fixture(scope="module")
def versioned(s3_server):
    """A bucket that keeps old versions, and in which one can be locked."""
    keys = {name.lower(): value for name, value in s3_server.keys.items()}
    client = boto3.client("s3", "us-east-1", endpoint_url=s3_server.url, **keys)
    client.create_bucket(Bucket="versioned", ObjectLockEnabledForBucket=True)
    return lambda: open_store(f"s3://versioned/{uuid4().hex}")


def all_versions(s3, store):
    listed = s3.list_object_versions(Bucket=store.bucket, Prefix=store.prefix)
    items = [*listed.get("Versions", []), *listed.get("DeleteMarkers", [])]
    return sorted(item["Key"].removeprefix(store.prefix) for item in items)


@pytest.mark.parametrize("setting", [None, "when_supported"])
def test_every_write_has_the_checksum_that_object_lock_demands(gateway, s3_uri, setting, tmp_path, monkeypatch):
    sent = []
    gateway.rule = lambda request: sent.append(request.headers) if request.command == "PUT" else None
    if setting:
        monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", setting)
    store = open_store(s3_uri)
    (tmp_path / "up").write_bytes(content := os.urandom(9 * 2**20))
    store.upload("a/parts", tmp_path / "up")
    store.write("a/empty", b"")
    store.write_if("a/guarded", b"1", lambda: True)
    assert store.create("a/new", b"2")
    assert store.read("a/parts") == content
    checksums = [("Content-MD5" in headers, "x-amz-checksum-crc32" in headers) for headers in sent]
    assert checksums == [(not setting, bool(setting))] * 5


def test_checksums_are_boto3s_own_on_aws_and_follow_the_users_profile_elsewhere(s3_uri, tmp_path, monkeypatch):
    def settings():
        config = s3_client(1, 1).meta.config  # which sends no request
        return config.request_checksum_calculation, config.response_checksum_validation

    assert settings() == ("when_required", "when_required")
    (tmp_path / "config").write_text("[default]\nrequest_checksum_calculation = when_supported\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    assert settings() == ("when_supported", "when_required")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert settings() == ("when_supported", "when_supported")


def test_erasing_leaves_no_old_version_and_no_unfinished_upload(s3, versioned):
    store = versioned()
    for key in ("a/x", "a/x", "a/deleted", "a/sweep.json", "ab/x"):
        store.write(key, b"pixels")
    store.delete("a/deleted")
    s3.create_multipart_upload(Bucket=store.bucket, Key=f"{store.prefix}a/large")
    assert store.erase("a", "a/sweep.json") is None
    assert all_versions(s3, store) == ["ab/x"]
    assert not s3.list_multipart_uploads(Bucket=store.bucket, Prefix=store.prefix).get("Uploads")


def test_a_locked_version_is_said_to_remain_and_does_not_come_back(s3, versioned):
    store = versioned()
    store.write("a/free", b"pixels")
    s3.put_object(Bucket=store.bucket, Key=f"{store.prefix}a/held", Body=b"pixels", ObjectLockLegalHoldStatus="ON")
    assert f"1 old versions remain under {store.address('a')}/" in store.erase("a")
    assert (store.keys("a"), all_versions(s3, store)) == ([], ["a/held", "a/held"])


def test_versions_that_cannot_be_listed_are_warned_of_only_if_the_bucket_has_any(gateway, s3_uri, versioned):
    gateway.rule = lambda request: (403, "AccessDenied") if "?versions" in request.path else None
    assert "old versions remain" in versioned().erase("a")
    assert open_store(s3_uri).erase("a") is None


def test_a_directory_bucket_is_asked_to_list_only_folders(gateway, s3_uri):
    def as_a_directory_bucket(request):
        query = parse_qs(urlsplit(request.path).query, keep_blank_values=True)
        if query.keys() & {"versions", "versioning"}:
            return 501, "NotImplemented"
        return None if query.get("prefix", [""])[0][-1:] in ("", "/") else (400, "InvalidRequest")

    gateway.rule = as_a_directory_bucket
    store = open_store(s3_uri)
    with Lease(Records(store, "a")) as lease:
        for key in ("a/x", "a/x", "a/xy", "a/z/1"):
            store.write_if(key, b"1", lease.still_held)
    assert (list(store.versions("a/x")), list(store.versions("a/z"))) == (["a/x"], ["a/z/1"])
    assert (store.erase("a"), store.keys("a")) == (None, [])


def test_a_claim_whose_reply_is_lost_is_still_won(gateway, s3_uri):
    store, faults = open_store(s3_uri), [LOSE_REPLY]
    gateway.rule = lambda request: faults.pop() if faults else None
    assert (store.create("a/key", b"mine"), faults) == (True, [])


def test_a_failing_server_is_not_blamed_on_the_credentials(gateway, s3_uri):
    gateway.rule = lambda request: (503, "SlowDown")
    with pytest.raises(Outage, match=r"is failing \(SlowDown\)"):
        open_store(s3_uri)


@pytest.mark.parametrize(("server", "said"), [("refuses", "no conditional writes"), ("ignores", "ignores If-None")])
def test_doctor_tries_a_conditional_write(gateway, s3_uri, server, said):
    def rule(request):
        if server == "refuses" and "If-None-Match" in request.headers:
            return 501, "NotImplemented"
        return None

    gateway.rule = rule
    with pytest.MonkeyPatch.context() as patch:
        if server == "ignores":  # the header is signed, so it must go before the request is sent
            patch.setattr("orchestrator.store.s3.s3_client", without_conditions)
        (check,) = examine_here(s3_uri, "here")
    assert (check["ok"], said in check["detail"]) == (False, True)


def without_conditions(**options):
    def drop(params, **_):
        params.pop("IfNoneMatch", None)

    client = s3_client(**options)
    client.meta.events.register("before-parameter-build.s3.PutObject", drop)
    return client


@pytest.mark.parametrize("code", ["NoSuchBucket", "404"])
def test_a_bucket_that_is_away_does_not_pass_for_a_missing_object(gateway, s3_uri, tmp_path, code):
    store = open_store(s3_uri)
    gateway.rule = lambda request: (404, code)
    with pytest.raises(Outage, match=code):
        store.download("a/checkpoint", tmp_path / "copy")
    with pytest.raises(Outage, match=code):
        store.read("a/sweep.json")
