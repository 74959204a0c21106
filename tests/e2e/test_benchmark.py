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


@uninstrumented
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_the_benchmark_joins_each_clients_records_to_the_servers_log():
    if not (shutil.which("time") and BINARY.with_name("timing_server").exists()):
        pytest.skip("needs GNU time and the target timing_server")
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
