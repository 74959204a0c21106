"""The rows for `replay record`, beside nginx with buffering off.

The client and the server share a core, and the proxy has the other for all its threads.
"""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from bench.limit import LENGTHS, PACE_MS, poisson_times_ms
from bench.rig import Json, Rig, percentile, read_lines, write_lines
from bench.table import Bench, Figure, Figures

Proxy = Callable[[str], AbstractContextManager[str]]

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
  access_log off; client_max_body_size 0; keepalive_requests 1000000;
  proxy_buffering off; proxy_request_buffering off; proxy_http_version 1.1;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  upstream model {{ server {upstream}; keepalive 1024; }}
  server {{
    listen 127.0.0.1:{port};
    location / {{ proxy_pass http://model; proxy_set_header Connection ""; }}
  }}
}}
"""


def find_nginx() -> str:
    return shutil.which("nginx") or "/usr/sbin/nginx"


@contextmanager
def nginx(rig: Rig, upstream: str) -> Iterator[str]:
    folder = rig.new_path()
    folder.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(
        NGINX.format(port=port, upstream=upstream.removeprefix("http://"))
    )
    command = [
        "taskset",
        "-c",
        rig.client_core,
        find_nginx(),
        "-p",
        folder,
        "-c",
        "nginx.conf",
        "-e",
        "stderr",
    ]
    with subprocess.Popen([*map(str, command)]) as process:
        try:
            time.sleep(0.3)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@contextmanager
def recorder(rig: Rig, upstream: str, usage: Path | None = None) -> Iterator[str]:
    """`usage` gets its peak memory in KiB, with that for the results."""
    folder = rig.new_path()
    timed = ["time", "-q", "-f", "%M", "-o", usage] if usage else []
    command = [
        "taskset",
        "-c",
        rig.client_core,
        *timed,
        rig.binary,
        "record",
        "--upstream",
        upstream,
        "--out",
        folder,
    ]
    with subprocess.Popen(
        [*map(str, command)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip()
        finally:
            os.killpg(process.pid, signal.SIGINT)
            said = "".join(process.communicate())
    if process.returncode != 0:
        raise SystemExit(f"the recording is not whole:\n{said}")
    shutil.rmtree(folder)


def send(rig: Rig, trace: Path, url: str) -> list[Json]:
    folder = rig.new_path()
    flags = ["--url", url, "--out", str(folder), "--model", "timed", "--no-probe"]
    subprocess.run([rig.binary, "run", trace, *flags], capture_output=True, check=False)
    records = list(read_lines(folder / "profile_export.jsonl"))
    shutil.rmtree(folder)
    return records


def delays_ms(rig: Rig, trace: Path, proxy: Proxy) -> list[float]:
    """By how much the client's TTFT of each request exceeds the server's own."""
    with rig.server(*PACE_MS) as (upstream, log), proxy(upstream) as url:
        records = send(rig, trace, url)
    served = {entry["request_id"]: entry for entry in read_lines(log)}
    delays = []
    for record in records:
        entry = served[record["metadata"]["x_request_id"]]
        own_ms = (entry["first_token_ns"] - entry["arrived_ns"]) / 1e6
        delays.append(record["metrics"]["time_to_first_token"]["value"] - own_ms)
    return delays


def recording(bench: Bench) -> Figures:
    rig = bench.rig
    ways: list[Proxy] = [nullcontext, partial(recorder, rig), partial(nginx, rig)]
    many = ({"timestamp": t} | LENGTHS for t in poisson_times_ms(200, bench.seconds / 2))
    trace = write_lines(rig.new_path(".jsonl"), many)
    direct, ours, theirs = (delays_ms(rig, trace, way) for way in ways)
    for rank in (50, 99):
        added = [percentile(one, rank) - percentile(direct, rank) for one in (ours, theirs)]
        yield Figure(f"`record` adds to TTFT p{rank} at 200 req/s", "{} ms; nginx {} ms", *added)

    # The server's TTFT counts from the first byte, so here the client's whole TTFT is compared.
    large = (
        {"timestamp": 100 * k, "input_length": 230_000, "output_length": 1}
        for k in range(3 * bench.seconds)
    )
    trace = write_lines(rig.new_path(".jsonl"), large)
    ttfts = []
    for way in ways:
        with rig.server(0, 0) as (upstream, _), way(upstream) as url:
            records = send(rig, trace, url)
        ttfts.append(
            percentile([r["metrics"]["time_to_first_token"]["value"] for r in records], 50)
        )
    yield Figure(
        "`record` adds to TTFT p50 of a 1 MB prompt",
        "{} ms; nginx {} ms",
        *(t - ttfts[0] for t in ttfts[1:]),
    )

    count, usage = 5000 * bench.seconds, rig.new_path()
    trace = write_lines(
        rig.new_path(".jsonl"), ({"timestamp": k / 2} | LENGTHS for k in range(count))
    )
    with rig.server(0, 0) as (upstream, _), recorder(rig, upstream, usage) as url:
        send(rig, trace, url)
    yield Figure(
        f"Peak memory of `record` on {count:,} requests",
        "{} MB",
        int(usage.read_text()) * 1024 / 1e6,
    )
