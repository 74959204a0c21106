"""Remote pins, against servers on loopback."""

import hashlib
import json
import pty
import time
from pathlib import Path

import pytest
from harness import free_port, read_terminal, rows

CONTENT = "".join(json.dumps(item) + "\n" for item in rows(4, every=1)).encode()
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def remote(replay):
    """Runs a command with a lock file whose entry `t` has these fields."""

    def command(fields, *args, env=None, **options):
        (replay.folder / "lock.yaml").write_text(f"t: {json.dumps({'sha256': SHA256} | fields)}")
        own = {"XDG_CACHE_HOME": str(replay.folder / "cache"), "no_proxy": "127.0.0.1"}
        own |= {"HOME": str(replay.folder), "HUGGING_FACE_HUB_TOKEN": ""}
        return replay(*args, env=own | (env or {}), **options)

    return command


def cached(replay):
    return [path.name for path in replay.folder.glob("cache/replay/*")]


def test_the_first_use_downloads_and_later_ones_need_no_network(replay, mock, remote):
    server = mock(get=lambda request: request.reply(200, CONTENT))
    entry = {"url": server.url + "/t.jsonl", "entries": 4}
    assert remote(entry, "validate", "t", "--json").json["verified"]
    assert remote(entry, "run", "t", "--stub").code == 0
    file = Path(remote(entry, "fetch", "t").out.strip())
    assert file.read_bytes() == CONTENT and server.gets == ["/t.jsonl"]

    file.write_bytes(CONTENT[:-1])
    assert "replay fetch" in remote(entry, "validate", "t").out
    assert remote(entry, "fetch", "t").code == 0 and file.read_bytes() == CONTENT


def test_the_token_goes_to_the_hub_and_does_not_follow_a_redirect(mock, remote):
    tokens = []

    def store(request):
        tokens.append(request.headers["Authorization"])
        request.reply(200, CONTENT)

    def hub(request):
        tokens.append(request.headers["Authorization"])
        request.send_response(302)
        request.send_header("Location", storage.url if request.path == "/again" else "/again")
        request.send_header("Content-Length", "0")
        request.end_headers()

    storage, server = mock(get=store), mock(get=hub)
    entry = {"repo": "o/n", "revision": "a" * 40, "file": "d/a b.jsonl"}
    env = {"HF_ENDPOINT": server.url + "/", "HF_TOKEN": "hf_secret"}
    assert remote(entry, "fetch", "t", env=env).code == 0
    assert server.gets[0] == f"/datasets/o/n/resolve/{'a' * 40}/d/a%20b.jsonl"
    assert tokens == ["Bearer hf_secret", "Bearer hf_secret", None]


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"XDG_CACHE_HOME": ""}, "Bearer in_home"),
        ({}, "Bearer in_cache"),
        ({"HF_HOME": "~/hf"}, "Bearer in_hf_home"),
        ({"HF_HOME": "hf", "HF_TOKEN_PATH": "named"}, "Bearer in_named_file"),
        ({"HUGGING_FACE_HUB_TOKEN": "older"}, "Bearer older"),
        ({"HUGGING_FACE_HUB_TOKEN": "older", "HF_TOKEN": "newer"}, "Bearer newer"),
        ({"HF_HOME": "nowhere"}, None),
        ({"HF_HOME": "$HOME/hf"}, "Bearer in_hf_home"),
        ({"HF_HOME": "${HOME}/$SUB", "SUB": "hf"}, "Bearer in_hf_home"),
        ({"HF_HOME": "$HOME/hf$UNSET"}, None),
        ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "True"}, None),
        ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "HF_TOKEN": "given"}, None),
    ],
)
def test_the_token_of_a_login_goes_to_the_hub_alone(replay, mock, remote, env, expected):
    saved = {
        ".cache/huggingface/token": "in_home",
        "cache/huggingface/token": "in_cache",
        "hf/token": "in_hf_home",
        "named": "in_named_file",
    }
    for name, token in saved.items():
        (replay.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (replay.folder / name).write_text(token + "\r\n")
    tokens = []

    def refuse(request):
        tokens.append(request.headers["Authorization"])
        request.reply(401, b"")

    url = mock(get=refuse).url
    env = env | {"HF_ENDPOINT": url}
    on_hub = remote({"repo": "o/n", "revision": "a" * 40, "file": "t"}, "fetch", "t", env=env)
    remote({"url": url + "/t"}, "fetch", "t", env=env)
    assert tokens == [expected, None] and "hf auth login" in on_hub.err


@pytest.mark.parametrize(
    ("name", "soon", "late"),
    [("RateLimit", '"resolvers";r=0;t=0', '"resolvers";r=0;t=899'), ("Retry-After", "1", "900")],
)
def test_a_rate_limit_is_waited_for_within_a_bound(mock, remote, name, soon, late):
    answers, times = [late, soon], []

    def limited(request):
        times.append(time.monotonic())
        if not answers:
            request.reply(200, CONTENT)
            return
        request.send_response(429)
        request.send_header(name, answers.pop(0))
        request.send_header("Content-Length", "0")
        request.end_headers()

    entry = {"url": mock(get=limited).url}
    refused = remote(entry, "fetch", "t")
    assert refused.code == 2 and "429 and asks for a wait of 900 s" in refused.err
    result = remote(entry, "fetch", "t")
    assert result.code == 0 and "trying again in 1 s" in result.err
    assert len(times) == 3 and times[2] - times[1] >= 1


@pytest.mark.parametrize(
    ("env", "is_offline"),
    [
        ({"HF_HUB_OFFLINE": "1"}, True),
        ({"TRANSFORMERS_OFFLINE": "yes"}, True),
        ({"HF_HUB_OFFLINE": "0", "TRANSFORMERS_OFFLINE": "1"}, False),
    ],
)
def test_offline_the_hub_gets_no_request(mock, remote, env, is_offline):
    server = mock(get=lambda request: request.reply(404, b""))
    entry = {"repo": "o/n", "revision": "a" * 40, "file": "t"}
    result = remote(entry, "fetch", "t", env=env | {"HF_ENDPOINT": server.url})
    assert result.code == 2 and (not server.gets) == is_offline
    assert (f"{next(iter(env))} forbids" in result.err) == is_offline


def test_a_busy_server_and_a_cut_download_are_tried_again(mock, remote):
    def flaky(request):
        if len(server.gets) == 2:
            request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n" + CONTENT[:9])
            request.close_connection = True
        else:
            request.reply(503 if len(server.gets) == 1 else 200, CONTENT)

    server = mock(get=flaky)
    ours, theirs = pty.openpty()
    result = remote({"url": server.url}, "fetch", "t", env={"TERM": "xterm"}, stderr=theirs)
    shown = read_terminal(ours, theirs)
    assert result.code == 0 and len(server.gets) == 3 and b"100%" in shown


@pytest.mark.parametrize(
    ("status", "expected"), [(200, f"expects {SHA256}"), (404, "404; check the entry")]
)
def test_a_wrong_or_missing_file_is_not_kept(replay, mock, remote, status, expected):
    server = mock(get=lambda request: request.reply(status, b"<html>"))
    result = remote({"url": server.url}, "fetch", "t")
    assert result.code == 2 and expected in result.err
    assert cached(replay) == [] and len(server.gets) == 1


def test_the_shipped_pin_is_that_of_the_public_trace(replay, data):
    content = (data / "mooncake/conversation_trace.jsonl").read_bytes()
    (replay.folder / "replay").mkdir()
    (replay.folder / "replay" / hashlib.sha256(content).hexdigest()).write_bytes(content)
    # Should the pin differ, the download goes to a closed port of our own and no further.
    env = {"XDG_CACHE_HOME": str(replay.folder), "https_proxy": f"127.0.0.1:{free_port()}"}
    found = replay("validate", "mooncake-conversation", "--json", env=env | {"no_proxy": "x"}).json
    assert found["valid"] and found["verified"]
