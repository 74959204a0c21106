"""What is refused before any trace row is sent."""

import pytest
from harness import INSTANT, free_port, row, rows, wait_until
from mock_server import MODELS


def assert_refused(result, message, server=None):
    assert result.code == 2 and message in result.err, result
    assert not result.folder.exists()
    assert server is None or not server.requests


def test_a_duration_that_the_trace_cannot_fill(replay, mock):
    server = mock()
    assert_refused(
        replay.run([row(0), row(3_599_900)], "--url", server.url, "--duration", "3900"),
        "use --duration 3600",
    )
    assert not server.gets
    forced = replay.run([row(0), row(100)], "--url", server.url, "--duration", "1h", "--force")
    assert (forced.code, forced.failed_checks, forced.rows) == (1, ["coverage"], {"succeeded": 2})
    assert 0.1 / 3600 <= forced.checks["coverage"]["observed"] < 0.1
    assert "forced: the trace ends at 100 ms" in forced.warnings


def test_no_server(replay):
    url = f"127.0.0.1:{free_port()}"
    assert_refused(replay.run(rows(1), "--url", url), "--wait-ready")
    forced = replay.run(rows(1), "--url", url, "--model", "m", "--force")
    assert (forced.code, forced.errors) == (1, {"connect": 1})


def test_a_server_that_is_still_starting(replay, mock):
    def loading():
        answers = iter([(503, {"error": "loading"}), (200, {"data": []})])
        return mock(get=lambda request: request.reply(*next(answers, (200, MODELS))))

    assert_refused(replay.run(rows(1), "--url", loading().url), "--wait-ready")
    assert replay.run(rows(1), "--url", loading().url, "--wait-ready", "1m").code == 0


def test_the_model_must_exist_and_be_unambiguous(replay, mock):
    server = mock(get=lambda request: request.reply(200, {"data": [{"id": "a"}, {"id": "b"}]}))
    assert_refused(replay.run(rows(1), "--url", server.url), "--model: 'a', 'b'", server)
    assert_refused(replay.run(rows(1), "--url", server.url, "--model", "c"), "no model 'c'", server)
    assert replay.run(rows(1), "--url", server.url, "--model", "b").code == 0
    assert server.requests[0]["body"]["model"] == "b"


def test_a_server_with_no_list_of_models_needs_the_name(replay, mock):
    server = mock(get=lambda request: request.reply(404, b"nothing here"))
    assert_refused(replay.run(rows(1), "--url", server.url), "name the model with --model")
    assert replay.run(rows(1), "--url", server.url, "--model", "m").code == 0


def test_the_probe_shows_the_template_and_is_in_no_result(replay, mock):
    server = mock()
    result = replay.run(rows(2), "--url", server.url)
    assert "template +8 tokens, usage reported" in result.err and not result.summary["stub"]
    assert (len(server.probes), len(result.records)) == (1, 2)
    assert replay.run(rows(2), "--url", server.url, "--no-probe").code == 0
    assert len(server.probes) == 1


@pytest.mark.parametrize(
    "rejected, flags",
    [
        ({"ignore_eos"}, "--no-ignore-eos"),
        ({"max_completion_tokens"}, "--legacy-max-tokens"),
        ({"ignore_eos", "stream_options"}, "--no-ignore-eos --no-include-usage"),
    ],
)
def test_the_probe_names_the_flag_for_a_rejected_field(replay, mock, rejected, flags):
    def strict(request):
        if rejected & set(request.body):
            request.reply(400, {"message": "extra inputs are not permitted"})
        else:
            request.serve()

    server = mock(strict, probe=strict)
    assert_refused(replay.run(rows(1), "--url", server.url), f"succeeds with {flags}\n", server)
    assert replay.run(rows(1), "--url", server.url, *flags.split()).code == 0


def test_rows_over_the_context_limit(replay, mock):
    def limited(**facts):
        return mock(get=lambda request: request.reply(200, {"data": [{"id": "m", **facts}]})).url

    trace = [row(0, 90, 3)]  # With the template's 8, one over.
    assert_refused(replay.run(trace, "--url", limited(max_model_len=100)), "a limit of 101")
    assert replay.run(trace, "--url", limited(max_model_len=101)).code == 0
    assert_refused(replay.run(trace, "--url", limited(context_window=100)), "a limit of 101")
    shortening = ("--url", limited(meta={"n_ctx": 100}))
    assert_refused(replay.run(trace, *shortening), "which fails the check workload")
    assert "cut short" in replay.run([*trace, *rows(9)], *shortening).warnings

    few = replay.run([row(0, 99, 3), *rows(200)], "--stub", "--max-context", "100")
    assert (few.code, few.errors) == (0, {"context_overflow": 1})
    assert "will fail 1 row" in few.warnings


def test_an_adapter_has_its_parents_limit_and_a_tag_may_be_left_out(replay, mock):
    models = [{"id": "m:latest", "max_model_len": 100}, {"id": "lora", "parent": "m:latest"}]
    url = mock(get=lambda request: request.reply(200, {"data": models})).url
    for model in ("m", "lora"):
        assert_refused(replay.run([row(0, 90, 3)], "--url", url, "--model", model), "limit of 101")


@pytest.mark.parametrize(
    "fault, message",
    [
        ("--stop-after 1", "returned 1 of the probe's 4 tokens"),
        ("--truncate-prompts 8", "counted 8 of the probe's"),
        ("--reply-tokens 16M", "far past its limit"),
        ("--stop-after 0 --no-stream", "no text and counts no token"),
    ],
)
def test_the_probe_refuses_a_server_that_does_other_work(replay, fault, message):
    assert_refused(replay.run(rows(1), "--stub", *INSTANT, *fault.split()), message)


def test_the_probe_names_the_flag_for_a_limit_that_is_ignored(replay, mock):
    def like_ollama(request):
        request.serve(request.body.get("max_tokens", 50))

    server = mock(like_ollama, probe=like_ollama)
    assert_refused(replay.run(rows(1), "--url", server.url), "with --legacy-max-tokens", server)
    assert replay.run(rows(1), "--url", server.url, "--legacy-max-tokens").code == 0
    assert replay.run(rows(1), "--url", server.url, "--max-length-error", 1).code == 0


def test_a_folder_that_is_being_written_is_not_taken_over(replay):
    trace = replay.trace([row(0), row(3_600_000)])
    live = replay.start_run(trace, "--stub")
    wait_until(live.records)
    for command in (
        ("run", trace, "--stub", "--overwrite", "--out"),
        ("profile", "--input-file", trace, "--url", f"127.0.0.1:{free_port()}", "--artifact-dir"),
    ):
        second = replay(*command, live.folder)
        assert second.code == 2 and "another replay is writing" in second.err
    assert len(live.records()) == 1
    live.process.kill()
    live.finish()
    assert replay.run(rows(1), "--stub", "--overwrite", "--out", live.folder).code == 0


def test_an_earlier_run_is_never_overwritten_unasked(replay):
    first = replay.run(rows(2), "--stub")
    (first.folder / "notes.txt").write_text("mine")
    again = ("--out", first.folder)
    assert "--overwrite" in replay.run(rows(1), "--stub", *again).err
    assert replay.run(rows(1), "--url", f"127.0.0.1:{free_port()}", *again, "--overwrite").code == 2
    assert len(first.records) == 2
    assert replay.run(rows(1), "--stub", *again, "--overwrite").code == 0
    assert len(first.records) == 1 and (first.folder / "notes.txt").exists()


def test_runs_get_folders_of_their_own(replay):
    command = ("run", replay.trace(rows(1)), "--stub", "--max-lateness", "1h")
    runs = [replay.start(*command) for _ in range(3)]
    assert [running.finish().code for running in runs] == [0, 0, 0]
    assert len(list(replay.folder.glob("artifacts/*/end.json"))) == 3


def test_a_folder_that_cannot_be_written(replay, mock):
    server = mock()
    result = replay.run(rows(1), "--url", server.url, "--out", replay.trace(rows(1)) / "below")
    assert_refused(result, "cannot write to the folder", server)
