"""Data that lies on S3."""

import pytest

from orchestrator.inputs.loading import load_inputs, load_labels
from orchestrator.store import open_store
from orchestrator.store.s3 import S3Store
from tests.samples import save_pictures, tiny_sweep
from trainables.errors import InputError


def test_data_on_s3_is_fetched_once_and_again_when_it_changes(s3_uri, tmp_path, monkeypatch):
    bucket, fetched, download = open_store(s3_uri), [], S3Store.download
    save_pictures(tmp_path, names := [f"{label}/{number}.png" for label in "ab" for number in range(6)])
    for name in names:
        bucket.upload(f"set/{name}", tmp_path / name)
    bucket.write("set/labels.csv", "\n".join(["image,label", *(f"{name},{name[0]}" for name in names[1:])]).encode())
    bucket.write("set2/a/other.png", b"")
    monkeypatch.setattr(S3Store, "download", lambda self, key, file: fetched.append(key) or download(self, key, file))

    def images(path):
        return len(load_inputs(tiny_sweep(data={"path": f"{s3_uri}/{path}"}, ood={})).first.data.rows)

    assert (images("set/"), images("set"), len(fetched)) == (12, 12, 13)
    assert images("set/labels.csv") == 11
    bucket.delete("set/a/0.png")
    assert images("set") == 11
    with pytest.raises(InputError, match="nothing at s3://"):
        images("se")


@pytest.mark.parametrize("path", ["set/labels.csv", "set"])
def test_labels_only_fetches_no_image(s3_uri, monkeypatch, path):
    bucket, fetched, download = open_store(s3_uri), [], S3Store.download
    names = [f"{label}/{number}.png" for label in "ab" for number in range(6)]
    for name in names:
        bucket.write(f"set/{name}", b"an image")
    bucket.write("set/labels.csv", "\n".join(["image,label", *(f"{name},{name[0]}" for name in names)]).encode())
    monkeypatch.setattr(S3Store, "download", lambda self, key, file: fetched.append(key) or download(self, key, file))
    assert len(load_labels(tiny_sweep(data={"path": f"{s3_uri}/{path}"}, ood={})).data.rows) == 12
    assert [key.rpartition("/")[2] for key in fetched] == ["labels.csv"]
