"""The benchmark's rows that send requests, at their shortest. No figure is held to a limit."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BINARY, PATIENCE, uninstrumented

BENCHMARK = Path(__file__).parents[2] / "tools/benchmark.py"


@pytest.fixture(autouse=True)
def rig():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    if not (shutil.which("time") and BINARY.with_name("timing_server").exists()):
        pytest.skip("needs GNU time and the target timing_server")


@uninstrumented
@pytest.mark.skipif(not shutil.which("wrk"), reason="needs wrk")
def test_a_client_without_records_is_measured_by_the_servers_log():
    flags = ("--binary", BINARY, "--rounds", "1", "--seconds", "2", "--only", "request_rate")
    table = subprocess.check_output(
        [sys.executable, BENCHMARK, *flags], text=True, timeout=PATIENCE
    )
    assert re.match(r"\| \| replay \| wrk \|\n.*\n\| Streamed .*( \| [1-9][\d,.]*){2} \|$", table)


@uninstrumented
def test_the_benchmark_joins_each_clients_records_to_the_servers_log():
    peer = f"{BINARY} run {{trace}} --url {{url}} --out {{out}} --model timed --no-probe"
    parts = ("--only", "moderate", "conversations", "closed_loop")
    flags = ("--binary", BINARY, "--rounds", "1", "--seconds", "6", "--peer", "twin", peer, *parts)
    table = subprocess.check_output(
        [sys.executable, BENCHMARK, *flags], text=True, timeout=PATIENCE
    ).splitlines()
    assert table[0] == "| | replay | twin |"
    late = r"[\d.,]+ / [\d.,]+ ms"  # With a wrong join, some would be negative.
    assert re.fullmatch(rf"\| Lateness p50 / p99 at 50 req/s \| {late} \| {late} \|", table[2])
    assert re.fullmatch(rf"\| Lateness .* in conversations \| {late} \| {late} \|", table[4])
    assert re.fullmatch(rf"\| Lateness .* closed loop of 256 \| {late} \| not run \|", table[6])
