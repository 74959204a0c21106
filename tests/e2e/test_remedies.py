"""A message's advice works. That it names real flags is checked in every test, by advice.py."""

import pytest
from advice import bad_advice
from harness import BINARY, INSTANT, row, rows
from models import model_file

UNTIMED = [{"input_length": 10, "output_length": 3}] * 3
TURNS = [row(0, session_id="a"), row(10, session_id="a")]
BLOCKS_OF_16 = [row(0, 32, hash_ids=[1, 2]), row(5, 32, hash_ids=[1, 3])]
LOG = [{"messages": [{"role": "user", "content": "Why?"}], "max_tokens": 3}]

# The input; a command that fails on it; what its message advises; the values that go with that.
REMEDIES = [
    (UNTIMED, "validate", "--closed-loop", "--concurrency 1"),
    (UNTIMED, "simulate --like MODEL", "--rate", "5"),
    (BLOCKS_OF_16, "analyze --tier gpu=1GB", "--kv-bytes-per-token", "1000"),
    (rows(3, 10, input_length=4000), "validate --max-context 1024", "--scale-isl", "0.25"),
    ([row(0, 4000), *rows(3, 10)], "simulate --like MODEL --kv-tokens 1k", "--max-isl", "900"),
    (rows(3, 10), "simulate", "--kv-tokens", "10k"),
    (rows(3, 10), "simulate --kv-tokens 10k --slo ttft=1s", "--like", "MODEL"),
    (TURNS, "run STUB --endpoint-type completions", "--history", "none"),
    (rows(3, 10), "run STUB --closed-loop", "--concurrency", "2"),
    (rows(3, 10), "run STUB --rate 100 --loop", "--max-rows", "5"),
    (LOG, "convert", "--rate", "2"),
    ([*LOG, LOG[0] | {"max_tokens": -1}], "convert --rate 2", "--skip-bad-rows", ""),
]


@pytest.mark.parametrize("content, command, flag, values", REMEDIES, ids=lambda x: str(x)[:40])
def test_a_command_that_fails_succeeds_with_the_flag_that_it_advises(
    replay, content, command, flag, values
):
    stub = " ".join(("--stub", *INSTANT, "--max-lateness", "1h"))
    trace, model = replay.trace(content), model_file(replay).name

    def attempt(line):
        name, *words = line.replace("STUB", stub).replace("MODEL", model).split()
        return replay(name, trace, *words)

    failed = attempt(command)
    assert failed.code != 0 and flag in failed.err + failed.out, failed
    mended = attempt(f"{command} {flag} {values}")
    assert mended.code == 0, mended


def test_advice_that_a_command_does_not_take_is_noticed():
    text = "--mine is wrong; pass --speed, --no-probe or `replay synth --seed 1 --url URL`"
    found = bad_advice(BINARY, ["validate", "--mine"], text)
    assert found == {"validate --no-probe", "synth --url"}


def test_profile_acts_on_the_flags_that_it_borrows(replay):
    trace = replay.trace([row(0, 32, hash_ids=[1, 2]), row(0.05, 32, hash_ids=[1, 3])])
    flags = ("--input-file", trace, "--fixed-schedule", "--url", replay.stub(*INSTANT).url)
    assert "pass --block-size" in replay.profile(*flags).err
    result = replay.profile(*flags, "--block-size", 16, "--time-unit", "s", "--threads", 2)
    info = result.file("run.json")
    assert result.code == 0 and info["selected"]["last_due_ns"] == 50_000_000
    assert info["command"].count("--time-unit s") == 1
