import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from models.errors import ForebayError
from replay.datasets.download import PUBLIC_DATASETS
from tests.replay.reading import read_path


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A small ml-1m.zip on a loopback server that replaces the publisher."""
    path = tmp_path / "ml-1m.zip"
    with zipfile.ZipFile(path, "w") as zip_file:
        zip_file.writestr("ml-1m/ratings.dat", "1::2::5::978300760\n")
        zip_file.writestr("ml-1m/movies.dat", "2::A Film (1999)::Drama\n")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        local_dataset = PUBLIC_DATASETS["movielens-1m"]._replace(
            url=f"http://127.0.0.1:{server.server_port}/ml-1m.zip",
            checksum="sha256:" + hashlib.sha256(path.read_bytes()).hexdigest(),
        )
        monkeypatch.setitem(PUBLIC_DATASETS, "movielens-1m", local_dataset)
        monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield path
        server.shutdown()


def test_a_download_is_cached_and_includes_catalog_and_attribution(archive):
    result = read_path("movielens-1m")
    assert (result.pairs, result.items["2"].title) == ([("1", "2")], "A Film (1999)")
    assert "GroupLens" in result.log
    archive.unlink()
    assert read_path("movielens-1m").events == result.events


def test_a_checksum_mismatch_raises(archive):
    archive.write_bytes(archive.read_bytes() + b"more")
    with pytest.raises(ForebayError, match="does not match the known hash"):
        read_path("movielens-1m")


def test_a_failed_download_explains_the_manual_steps(archive):
    archive.unlink()
    with pytest.raises(ForebayError, match=r"404.*ratings\.dat --catalog movies\.dat"):
        read_path("movielens-1m")
