"""`replay sweep`. Its objectives are far from what this machine's noise could change."""

import json
import signal
import time

import pytest
from harness import INSTANT, read_lines, row, rows, wait_until
from models import into_folder, model_file

ROOMY = ("--max-lateness", "1h", "--min-coverage", 0)
# The objectives held, on too few rows for a pass. With more, a slow machine could grow a queue.
HELD = "too_short"


def start(replay, traces, *args):
    folder = replay.folder / "sweep"
    return replay.start("sweep", *traces, *ROOMY, "--out", folder, "--json", *args, folder=folder)


def findings(result):
    return {point["load"]: point["finding"] for point in result.json["points"]}


def test_each_point_is_a_run_with_a_fresh_seed_and_more_copies(replay):
    result = start(replay, [replay.trace(rows(4, every=1))], "--stub", "--speeds", "1,2,5").finish()
    runs = [result.file(f"point-{load}x/run.json") for load in (1, 2, 5)]
    assert len({run["seed"] for run in runs}) == 3
    assert [run["selected"]["rows"] for run in runs] == [4, 8, 20]
    assert runs[1]["command"].endswith("--copies 2")


def test_the_report_marks_the_knee(replay):
    # A copy takes a fifth of the worker's time for its prompts.
    trace = replay.trace(rows(60, every=250, input_length=1000, kind="chat"))
    flags = ("--like", model_file(replay), "--slo", "ttft=3s", "--speeds", "1,2,40", "--json")
    result = into_folder(replay, "sweep", trace, *flags)
    assert result.code == 0 and findings(result) == {1: "passed", 2: "passed", 40: "failed"}
    assert (result.json["max_load"], result.json["limited_by"]) == (2, "server")
    page = (result.folder / "report.html").read_text()
    assert ">knee<" in page and "Goodput" in page and "chat" in page
    assert replay("report", result.folder, "--json").json == result.json
    assert (result.folder / "report.html").read_text() == page


def test_a_hopeless_point_stops_early_and_the_next_waits_for_the_server(replay, mock):
    gauge = iter([3, 2, 1])

    def get(request):
        if request.path == "/metrics":
            request.reply(200, b"vllm:num_requests_running %d\n" % next(gauge, 0))
        else:
            request.reply(200, {"data": [{"id": "m"}]})

    server = mock(get=get)
    trace = replay.trace([*rows(10), *rows(2, every=3_600_000)])
    flags = ("--url", server.url, "--metrics", server.url, "--slo", "ttft:p50=0.001")
    result = start(replay, [trace], *flags, "--speeds", 1).finish()
    assert "Waiting for the server to end its 3 requests" in result.err
    assert result.code == 1 and result.json["points"][0]["stopped_early"]


def test_the_search_doubles_and_then_bisects(replay):
    # A copy of the trace keeps one of the three places busy.
    trace = replay.trace(rows(60, every=1000, output_length=100))
    flags = ("--like", model_file(replay), "--max-running", 3, "--slo", "ttft:p100=2s")
    result = replay("sweep", trace, *flags, "--find-max", "--max-points", 4, "--json")
    assert findings(result) == {1: "passed", 2: "passed", 2.83: "passed", 4: "failed"}


def test_a_list_of_traces_is_a_point_each(replay):
    traces = [replay.trace(rows(count, every=200 / (count - 1))) for count in (9, 3)]
    result = start(replay, traces, "--stub", *INSTANT, "--slo", "e2e:p50=1h").finish()
    assert findings(result) == {15: HELD, 45: HELD}
    assert result.code == 1 and "NOT MEASURED" in result.err


def test_an_interrupted_sweep_resumes_and_another_is_refused(replay):
    trace = replay.trace(rows(2, every=10))
    flags = ("--stub", *INSTANT, "--slo", "ttft:p50=1h")
    running = start(replay, [trace], *flags, "--speeds", "1,0.000001", "--scale-by", "speed")
    wait_until(lambda: read_lines(running.folder / "point-1e-06x/profile_export.jsonl"))
    second = start(replay, [trace], *flags, "--speeds", 1).finish()
    assert second.code == 2 and "another replay is writing" in second.err
    running.process.send_signal(signal.SIGINT)
    stopped = running.finish()
    assert stopped.code == 130 and findings(stopped) == {1: HELD}
    assert "was interrupted" in replay("report", stopped.folder).out
    seed = stopped.file("point-1x/run.json")["seed"]

    resumed = start(replay, [trace], *flags, "--speeds", "1,2", "--duration", "1h").finish()
    assert resumed.code == 2 and "other options" in resumed.err
    resumed = start(replay, [trace], *flags, "--speeds", "1,2").finish()
    assert findings(resumed) == {1: HELD, 2: HELD}
    assert "was interrupted" not in replay("report", stopped.folder).out
    assert json.loads((resumed.folder / "point-1x/run.json").read_text())["seed"] == seed


def test_a_kinds_own_limit_replaces_the_general_one(replay):
    trace = replay.trace(rows(3, every=1, kind="agent"))
    flags = ("--stub", "--slo", "e2e=0.001", "--slo", "agent:e2e=1h", "--speeds", 1)
    result = start(replay, [trace], *flags).finish()
    assert findings(result) == {1: HELD}
    assert "holds a sweep" in replay("run", trace, "--stub", "--out", result.folder).err


def test_a_point_that_ends_before_its_queue_shows_does_not_pass(replay, mock):
    """The last ten requests wait 0.5 s longer than any other can have, at any machine speed."""
    began, folder = time.monotonic(), replay.folder / "sweep/point-1x"

    def keep_the_last_waiting(request):
        if request.body["max_completion_tokens"] == 2:
            wait_until(lambda: len(read_lines(folder / "profile_export.jsonl")) >= 40)
            time.sleep(time.monotonic() - began + 0.5)
        request.serve()

    trace = replay.trace([row(i, output_length=1 if i < 40 else 2) for i in range(50)])
    flags = ("--url", mock(keep_the_last_waiting).url, "--slo", "ttft:p99=1h", "--speeds", 1)
    result = start(replay, [trace], *flags).finish()
    assert findings(result)[1] in ("too_short", "failed") and result.json["max_load"] is None


def test_a_point_that_met_an_outage_runs_again_when_the_sweep_is_resumed(replay, mock):
    def serve(request):
        server.is_down |= len(server.requests) == 5
        if server.is_down:
            request.reply(502, b"no upstream")
        else:
            request.serve()

    server = mock(serve, probe=serve)
    server.is_down = False
    trace = replay.trace(rows(4, every=1))
    flags = ("--url", server.url, "--slo", "ttft:p99=1h", "--speeds", "1,2")
    stopped = start(replay, [trace], *flags).finish()
    assert stopped.code == 1 and "can be resumed" in stopped.err
    assert "server down" in replay("report", stopped.folder).out
    server.is_down = False
    assert findings(start(replay, [trace], *flags).finish()) == {1: HELD, 2: HELD}
    assert len(list(stopped.folder.glob("point-2x/earlier-*/run.json"))) == 1


@pytest.mark.parametrize("failures, finding", [(1, HELD), (2, "failed")])
def test_a_failure_below_a_pass_is_repeated_once(replay, mock, failures, finding):
    folder = replay.folder / "sweep"

    def serve(request):
        attempt = len(list(folder.glob("point-1x/earlier-*"))) + 1
        if attempt <= failures and not (folder / "point-1x/end.json").exists():
            request.reply(500, b"unlucky")
        else:
            request.serve()

    trace = replay.trace(rows(4, every=1))
    flags = ("--url", mock(serve).url, "--slo", "ttft:p99=1h", "--speeds", "1,2")
    for _ in ("first", "resumed"):
        result = start(replay, [trace], *flags).finish()
        assert findings(result) == {1: finding, 2: HELD} and "is its second" in result.err
        assert len(list(folder.glob("point-1x/earlier-*"))) == 1


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("", "give one of --speeds"),
        ("--find-max", "needs an objective"),
        ("--speeds 1 --seed 1", "fresh one"),
        ("--speeds 1,0", "--speeds"),
    ],
)
def test_a_sweep_that_could_tell_nothing_is_refused(replay, flags, remedy):
    result = start(replay, [replay.trace(rows(2, every=1))], "--stub", *flags.split()).finish()
    assert result.code == 2 and remedy in result.err
