"""A flag that a message tells the user to pass is one that the command takes."""

import re
from pathlib import Path

import pytest
from harness import INSTANT, row, uninstrumented

SOURCES = Path(__file__).parents[2] / "libreplay"
READING = ["trace/*.cpp", "trace/formats/*.cpp", "schedule/*.cpp", "run/workload.cpp"]
CONVERTING = ["trace/convert/*.cpp", "report/conversion_report.cpp"]
RUNNING = [*READING, "run/*.cpp", "results/**/*.cpp", "record/*.cpp", "report/*.cpp"]
RUNNING += ["prompt/*.cpp", "http/*.cpp", "dispatch/*.cpp", "scrape/**/*.cpp"]
MODELLING = ["serving/*.cpp", "calibrate/*.cpp"]
SAYS = {
    "validate": READING,
    "analyze": READING,
    "convert": CONVERTING,
    "calibrate": MODELLING,
    "simulate": [*READING, *MODELLING, "simulate/*.cpp"],
}

OF_SERVERS = {"--enable-prefix-caching", "--enable-prompt-tokens-details", "--enable-cache-report"}
# These are named only to someone who has passed them, or another flag that the command lacks.
NOT_SUGGESTED = {
    "validate": {"--cache-bust"},
    "analyze": {"--cache-bust", "--duration", "--speed"},
    "run": {"--cache-bust", "--random-seed", "--cooldown"},
    "sweep": {"--cache-bust", "--random-seed", "--closed-loop", "--shard", "--start-at"},
    "convert": {"--osl"},
    "calibrate": {"--like"},
    "simulate": {"--cache-bust", "--trace"},
    "profile": {
        *("--arrivals", "--cooldown", "--copies", "--inclusive", "--kind", "--max-context"),
        *("--no-metrics", "--overwrite", "--policy", "--ramp", "--require-metric", "--shard"),
        *("--schedule-seed", "--shuffle", "--slo", "--start-at", "--stub", "--tier"),
        *("--lanes", "--lane-warmup-duration", "--lane-warmup-requests", "--max-traces"),
        "--shared-prefix",
    },
}


def files_of(patterns):
    return {file for pattern in patterns for file in SOURCES.glob(pattern)}


def flags_in_messages(command):
    """A flag in backquotes comes with its own command."""
    flags = set()
    for file in files_of(SAYS.get(command, [])) or files_of(RUNNING) - files_of(CONVERTING):
        code = re.sub(r"(?m)^\s*//.*", "", file.read_text())
        for text in re.findall(r'"((?:[^"\\\n]|\\.)*)"', re.sub(r'"\s*\n\s*"', "", code)):
            flags |= set(re.findall(r"--[a-z][a-z0-9-]+", re.sub(r"`[^`]*`", "", text)))
    return flags - OF_SERVERS


@uninstrumented
@pytest.mark.parametrize("command", NOT_SUGGESTED)
def test_each_flag_in_a_message_is_taken(replay, command):
    flags = flags_in_messages(command) - NOT_SUGGESTED[command]
    assert len(flags) > 5
    # The unknown flag, or else a value that is missing, ends each attempt before it does anything.
    unknown = [
        flag for flag in flags if f"{flag} is not an option" in replay(command, flag, "--zz").err
    ]
    assert not unknown


def test_profile_acts_on_the_flags_that_it_borrows(replay):
    trace = replay.trace([row(0, 32, hash_ids=[1, 2]), row(0.05, 32, hash_ids=[1, 3])])
    flags = ("--input-file", trace, "--fixed-schedule", "--url", replay.stub(*INSTANT).url)
    assert "pass --block-size" in replay.profile(*flags).err
    result = replay.profile(*flags, "--block-size", 16, "--time-unit", "s", "--threads", 2)
    info = result.file("run.json")
    assert result.code == 0 and info["selected"]["last_due_ns"] == 50_000_000
    assert info["command"].count("--time-unit s") == 1
