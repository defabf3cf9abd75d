import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.errors import StreamNBError
from stream_nb.store import open_store
from stream_nb.store.redis.url import parse

SECRET = "hunter2"


@pytest.mark.parametrize(
    ("url", "address", "db", "tls"),
    [
        ("redis://", "localhost:6379", 0, False),
        ("REDIS://cache.example:7000/3", "cache.example:7000", 3, False),
        ("redis://cache.example?db=2", "cache.example:6379", 2, False),
        ("rediss://me:pw@[::1]:7000/", "[::1]:7000", 0, True),
        ("redis+sentinel://:pw@a,b:7000/main", "a:26379,b:7000/main", 0, False),
        ("rediss+sentinel://a:7000/main/4", "a:7000/main", 4, True),
        ("unix://:pw@/run/redis.sock?db=1", "/run/redis.sock", 1, False),
    ],
)
def test_the_forms_of_a_url(url, address, db, tls):
    location = parse(url)
    assert (location.address, location.options["db"], location.options["ssl"]) == (address, db, tls)


@given(st.text("@:/#?[]&, \\é\n", max_size=6), st.text("@:/#[]&, \\é\n", max_size=6))
def test_a_password_needs_no_escapes(before, after):
    password = f"{before}{SECRET}{after}"
    location = parse(f"redis://me:{password}@cache.example:7000/1")
    assert location.options["password"] == password.encode()
    assert location.address == "cache.example:7000"
    assert SECRET not in repr(location)


@pytest.mark.parametrize(
    "url",
    [
        "redis://:{}",
        "redis://me:{}/0",
        "redis://:{}@127.0.0.1:port",
        "redis://:{}@127.0.0.1:70000",
        "redis://:{}@[::1",
        "redis://:{}@a..b",
        "redis://:{}@127.0.0.1:1,127.0.0.1:2",
        "redis://127.0.0.1:1/{}",
        "redis://127.0.0.1:1?{}",
        "redis://127.0.0.1:1?pasword={}",
        "redis://127.0.0.1:1?password=a@{}",
        "redis://127.0.0.1:1?password=a&{}=b",
        "redis://127.0.0.1:1?ssl_password={}",
        "rediss://127.0.0.1:1?ssl_cert_reqs={}",
        "redis+sentinel://:{}@127.0.0.1:1",
        "http://:{}@127.0.0.1:1",
        "redis:/:{}@127.0.0.1:1",
        "redis//:{}@127.0.0.1:1",
        "me:{}@127.0.0.1:1",
        "127.0.0.1:1",
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StreamNBError, match="URL is not valid") as caught:
        open_store(url.format(SECRET), "m", writable=True)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert not list(tmp_path.iterdir())


def test_the_url_comes_before_the_variable_and_that_before_the_file(tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("from file\n")
    monkeypatch.setenv("STREAM_NB_REDIS_PASSWORD_FILE", str(tmp_path / "secret"))
    assert parse("redis://me@a").options["password"] == b"from file"
    monkeypatch.setenv("STREAM_NB_REDIS_PASSWORD", "100%25")
    assert parse("redis://me@a").options["password"] == b"100%25"
    assert parse("redis://me:100%25@a").options["password"] == b"100%"


def test_a_missing_password_file_is_not_named(monkeypatch):
    monkeypatch.setenv("STREAM_NB_REDIS_PASSWORD_FILE", SECRET)
    with pytest.raises(StreamNBError, match="STREAM_NB_REDIS_PASSWORD_FILE") as caught:
        parse("redis://a")
    assert SECRET not in str(caught.value)
