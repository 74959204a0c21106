"""No command loses a file that the user names for its output."""

import json
import signal

import pytest
from harness import INSTANT, rows, wait_until


def write_log(path, length):
    call = {"startTime": 1_760_000_000, "call_type": "completion", "completion_tokens": 7}
    path.write_text(json.dumps(call | {"prompt_tokens": length}) + "\n")
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_forgotten_output_name_costs_no_log(replay):
    days = [write_log(replay.folder / f"day{day}.jsonl", 10 + day) for day in range(3)]
    before = contents(replay.folder)
    result = replay("convert", "-o", *days)
    assert result.code == 2 and "--overwrite" in result.err
    assert contents(replay.folder) == before
    assert replay("convert", "--overwrite", "-o", *days).code == 0
    assert "input_length" in days[0].read_text()


def test_a_log_is_not_replaced_through_a_link_or_standard_input(replay):
    log = write_log(replay.folder / "l.jsonl", 10)
    (replay.folder / "link").symlink_to(log)
    before = contents(replay.folder)
    for source in log, "link", "-":
        with log.open() as stdin:
            result = replay("convert", source, "-o", log, "--overwrite", stdin=stdin)
        assert result.code == 2 and "is an input" in result.err
    assert contents(replay.folder) == before


def test_synth_can_be_repeated_and_replaces_only_when_told(replay):
    def synth(*flags):
        code = replay("synth", "enterprise", "--duration", 5, "-o", "t.jsonl", *flags).code
        return code, contents(replay.folder)

    _, first = synth()
    assert synth() == (0, first) and synth("--seed", 2) == (2, first)
    code, second = synth("--seed", 2, "--overwrite")
    assert code == 0 and second.keys() == first.keys() and second != first


def test_the_stubs_log_replaces_a_file_only_when_told(replay):
    log = write_log(replay.folder / "l.jsonl", 10)
    refused = replay("stub", "--port", 0, "--log", log)
    assert refused.code == 2 and "--overwrite" in refused.err and log.read_text()
    replay.stub(*INSTANT, "--log", log, "--overwrite")
    assert not log.read_text()


def test_no_report_or_model_takes_the_place_of_a_runs_own_files(replay):
    trace = replay.trace(rows(2))
    run = replay.run(trace, "--stub", *INSTANT).folder
    before = contents(run)
    for name in "run.json", "profile_export.jsonl":
        assert replay("analyze", trace, "--html", run / name).code == 2
        assert replay("calibrate", run, "-o", run / name, "--overwrite").code == 2
    assert contents(run) == before
    assert [replay("analyze", trace, "--html", "page.html").code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_temporary_file(replay, number):
    running = replay.start("convert", "-", "-o", "t.jsonl")
    wait_until(lambda: any(replay.folder.iterdir()))
    running.process.send_signal(number)
    assert running.process.wait() == 128 + number
    assert not any(replay.folder.iterdir())
