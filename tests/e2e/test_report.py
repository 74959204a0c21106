"""report.md, report.html and data.json, and `replay compare`."""

import csv
import json
import re
import shlex
import shutil

import planted
import pytest
from browser import Browser
from harness import INSTANT, row, rows
from models import model_file, simulate

REPORT = ("report.md", "report.html", "data.json")
HOSTILE = '=1+1|</script><img src=x onerror="window.hit=1">`[a](http://b)"]{{body}}'


def mixed(count=60, every=40):
    kinds = ("chat", "rag")
    return [
        row(i * every, 64 * (1 + i % 9), 4, hash_ids=[i % 3], kind=kinds[i % 2])
        for i in range(count)
    ]


def run_mixed(replay, *flags):
    return replay.run(mixed(), "--stub", "--block-size", 64, *flags)


def scale_times(folder, factor):
    path = folder / "profile_export.jsonl"
    records = [json.loads(line) for line in path.read_text().splitlines()]
    for record in records:
        record["metrics"]["time_to_first_token"]["value"] *= factor
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


def test_a_rebuilt_report_equals_the_live_one_wherever_it_is_made(replay):
    run = run_mixed(replay, "--error-rate", "5%", "--slo", "ttft=1h")
    moved = shutil.copytree(run.folder, replay.folder / "moved")
    replay("report", moved, "--out", "again", env={"TZ": "Asia/Tokyo"})
    replay("report", moved)
    for name in REPORT:
        assert (moved / name).read_bytes() == (run.folder / name).read_bytes()
    for name in REPORT[:2]:
        assert (replay.folder / "again" / name).read_bytes() == (run.folder / name).read_bytes()


def test_the_windows_equal_the_slices_and_count_errors_apart(replay):
    run = run_mixed(replay, "--error-rate", "20%", "--max-error-rate", "1")
    timeline = run.file("data.json")["timeline"]
    slices = run.file("profile_export_aiperf_timeslices.json")["timeslices"]
    assert timeline["bucket_s"] == 1
    for window, cut in zip(timeline["slices"], slices, strict=True):
        assert window["requests"] == cut["request_count"]["avg"]
        assert window["rps"] == cut["request_throughput"]["avg"]
        assert window["in_flight"] == cut["effective_concurrency"]["avg"]
        assert (window["ttft"] or {}).get("p90") == cut.get("time_to_first_token", {}).get("p90")
    assert sum(window["errors"] for window in timeline["slices"]) == run.rows["failed"]


def test_the_markdown_has_its_parts_in_order(replay):
    text = (run_mixed(replay).folder / "report.md").read_text()
    parts = ["VALID**", "The stub completed", 'title "TTFT"', "| Throughput |"]
    parts += ["## Load and latency", "## By kind", "## Cache", "## Over time", "| Start (m:ss) |"]
    parts += ["## Errors", "<summary>Checks that passed", "<summary>What was run"]
    place = 0
    for part in [*parts, "<summary>How exact the client was"]:
        place = text.index(part, place)


def test_the_command_in_the_report_repeats_the_run_with_a_fresh_seed_and_no_secret(replay):
    stub = replay.stub(*INSTANT, "--model", "it's")
    url = stub.url.replace("//", "//me:hunter2@") + "?key=hunter3"
    flags = [
        "--url",
        url,
        "--model",
        "it's",
        "--seed",
        7,
        "--speed",
        2,
        "--header",
        "X-Key: hunter4",
    ]
    run = replay.run(rows(3), *flags, "--extra", '{"api_key": "hunter5"}')
    command = run.file("data.json")["command"]
    assert "hunter" not in command and '": $X_KEY"' in command
    again = replay(*shlex.split(command)[1:], "--json").json
    assert again["run_info"]["random_seed"] != 7
    assert again["input_config"] | {"extra": 0} == run.summary["input_config"] | {"extra": 0}


def test_objectives_give_goodput_and_a_check(replay):
    run = run_mixed(replay, "--ttft", 30, "--slo", "ttft=1h", "--slo", "rag:ttft:p90=10")
    assert run.code == 1 and run.failed_checks == ["slo"]
    assert run.summary["good_request_count"]["avg"] == 30
    assert run.summary["by_kind"]["rag"]["goodput"]["avg"] == 0
    asked_later = replay("report", run.folder, "--slo", "e2e:p99=1h", "--out", "later", "--json")
    assert asked_later.code == 0 and asked_later.json["good_request_count"]["avg"] == 60
    assert "--out" in replay("report", run.folder, "--slo", "e2e=1").err
    assert "the kinds are chat, rag" in run_mixed(replay, "--slo", "cat:ttft=1").err
    assert "without streaming" in run_mixed(replay, "--slo", "itl=1", "--no-stream").err


def test_aiperfs_folder_gets_a_report_and_keeps_its_own_files(replay, data):
    folder = shutil.copytree(data / "aiperf-run", replay.folder / "theirs")
    folder.chmod(0o755)
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    result = replay("report", folder)
    assert result.code == 0 and "NO CHECK FAILED" in result.out
    assert {path.name for path in folder.iterdir()} == {*before, *REPORT}
    assert all((folder / name).read_bytes() == content for name, content in before.items())
    found = json.loads((folder / "data.json").read_text())
    assert (found["model"], found["measured_by"]) == ("Qwen/Qwen3-0.6B", "AIPerf 0.6.0")
    assert (found["rows"]["failed"], found["good_request_count"]["avg"]) == (3, 47)
    assert found["offered"]["rps"] is None and found["cache"]["ideal"] is None


def test_records_alone_give_the_windows_of_their_slices(replay, data):
    assert replay("report", data / "h200-run", "--out", "out").code == 0
    windows = json.loads((replay.folder / "out/data.json").read_text())["timeline"]["slices"]
    slices = json.loads((data / "h200-run/profile_export_aiperf_timeslices.json").read_text())
    started = [window for window in windows if window["requests"]]
    for window, cut in zip(started, slices["timeslices"], strict=True):
        assert window["input_tps"] == pytest.approx(cut["input_token_throughput"]["avg"])
        assert window["ttft"]["p90"] == pytest.approx(cut["time_to_first_token"]["p90"])
    # Output tokens count when they arrived, which for some is after the last request began.
    output = json.loads((replay.folder / "out/data.json").read_text())["total_osl"]["avg"]
    assert sum(w["output_tps"] * w["dur_s"] for w in windows) == pytest.approx(output)
    assert len(windows) > len(started)


def test_the_servers_counters_are_read_from_an_export(replay):
    run = run_mixed(replay, "--metrics-names", "sglang")
    (run.folder / "run.json").unlink()
    rebuilt = replay("report", run.folder, "--json").json
    assert rebuilt["cache"]["server"]["gpu"] == run.summary["cache"]["server"]["gpu"] > 0


def test_another_tools_report_is_never_replaced(replay):
    run = replay.run(rows(2), "--stub", *INSTANT)
    (run.folder / "data.json").write_text('{"mine": 1}')
    refused = replay("report", run.folder)
    assert refused.code == 2 and "data.json was written by another tool" in refused.err
    again = replay("run", replay.trace(rows(2)), "--stub", "--out", run.folder, "--overwrite")
    assert "left as it is" in again.err and run.file("data.json") == {"mine": 1}
    assert replay("analyze", replay.trace(rows(2)), "--html", run.folder / "data.json").code == 2


def test_the_page_works_offline_and_shows_values_on_hover(replay, browser):
    page = run_mixed(replay, "--tier", "gpu=1k").folder / "report.html"
    browser.open(page)
    x, y = browser.value("""
        const svg = document.querySelector("[data-axis=time] svg");
        svg.scrollIntoView({block: "center"});
        const box = svg.getBoundingClientRect();
        [box.x + box.width / 2, box.y + box.height / 2]""")
    for _ in range(100):  # The scroll's own event, a frame later, hides the values.
        browser.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        if shown := browser.value("tip.hidden ? '' : tip.textContent"):
            break
    assert re.search(r"p50[\d.,]+ ms", shown)
    assert not browser.errors and browser.requests == [page.as_uri()]

    background = "getComputedStyle(document.body).backgroundColor"
    light = browser.value(background)
    browser.open(page, width=360, scheme="dark")
    assert browser.value(background) != light
    assert browser.value("document.documentElement.scrollWidth") <= 360
    assert browser.value(f"theme.click(); {background}") == light


def texts(browser, selector):
    return browser.value(f"[...document.querySelectorAll('{selector}')].map(e => e.textContent)")


def test_a_report_opens_with_its_answer_the_limit_and_the_episode(replay, browser):
    result = planted.kv_pressure(planted.Scene(replay, 0), "--slo", "ttft:p90=500")
    browser.open(result.folder / "report.html", width=360)
    answer, advice = texts(browser, "#part-1 .answer")
    assert "the likely cause is KV pressure" in answer and advice.startswith("What to try: give")
    assert texts(browser, "#part-1 .answer code") == ["replay simulate --kv-tokens"]
    assert texts(browser, "#part-1 td")[:2] == ["TTFT p90", "at most 500 ms"]
    assert texts(browser, "#part-1 figure:first-child text.limit") == ["p90 limit 500 ms"]
    assert texts(browser, "#part-1 figure:first-child .cause") == ["KV pressure"]
    assert "Server: preemptions" in texts(browser, "figcaption b")
    assert {"In flight", "Ahead", "Own prefill"} < set(texts(browser, "th"))
    assert texts(browser, ".fold:not([open]) > summary") == ["Checks that passed", "What was run"]
    assert browser.value("document.documentElement.scrollWidth") <= 360 and not browser.errors


def test_a_sweep_shows_its_objectives_percentile_and_marks_what_did_not_pass(replay, browser):
    trace = replay.trace(rows(400, every=1300, input_length=1000, output_length=5))
    flags = ("--like", model_file(replay), "--slo", "ttft:p99.5=200", "--speed", 5.2)
    flags += ("--scale-by", "speed")
    result = replay("sweep", trace, *flags, "--speeds", "1,3,12,20000", "--out", "sweep")
    assert "Load    Result            TTFT p99.5" in result.out
    assert re.search(r"At 12x, for .* the likely cause is", " ".join(result.out.split()))
    browser.open(replay.folder / "sweep/report.html")
    assert texts(browser, "figcaption b")[0] == "TTFT p99.5"
    assert len(texts(browser, "#part-1 figure:first-child :is(.stopped, .failed)")) == 2
    assert len(texts(browser, "#part-1 figure:first-child .line")) == 1
    shown = [result.out, *(page.read_text() for page in replay.folder.glob("sweep/**/report.*"))]
    assert "speed 15.6," in "".join(shown)
    assert not re.search(r"\de[+-]0\d\b|\.\d*(0000000|9999999)\d", "".join(shown))


def test_a_minor_cause_does_not_put_its_name_over_the_main_episode(replay):
    trace = [row(0, 16_000, 2), *(row(4000 + i, 1000, 2) for i in range(60))]
    trace += [row(10_000 + 1000 * i, 1000, 2) for i in range(60)]
    run = simulate(replay, trace, "--like", model_file(replay), "--slo", "ttft:p90=500")
    assert [episode["cause"] for episode in run.summary["causes"]] == ["burst", "long_prompts"]
    labels = re.findall(r'class="[^"]*cause[^>]*>([^<]*)', (run.folder / "report.html").read_text())
    assert set(labels) == {"a burst"}


def test_ttft_has_one_meaning_on_a_page_and_includes_the_wait_at_the_cap(replay):
    # One at a time, each of 11 requests takes 10 steps of 10 ms, so the median waits for 500 ms.
    flat = dict.fromkeys(("context_ns", "attention_ns", "delay_ms"), 0) | {"token_us": 1}
    flags = ("--like", model_file(replay, flat | {"floor_ms": 10}), "--concurrency", 1)
    trace = rows(11, every=0, output_length=10, kind="chat")
    run = simulate(replay, trace, *flags, "--slo", "ttft:p50=1s")
    assert run.summary["time_to_first_token"]["p50"] == 10
    assert run.summary["slos"][0]["observed"] == 510
    for line in ("TTFT 510 ", "TTFT from send 10.0 ", "Latency 600 ", "chat 11 0 510 "):
        assert line in " ".join(run.out.split()), run
    page = (run.folder / "report.md").read_text()
    assert "a median TTFT of 510 ms" in page and "| 510 ms |" in page
    assert re.search(r"TTFT p50 +510 ms", replay("compare", run.folder, run.folder).out)


def test_a_result_that_cannot_be_printed_is_an_error(replay):
    trace = replay.trace(rows(20, every=1))
    like = ("--like", model_file(replay))
    run = simulate(replay, trace, *like).folder
    for command in [
        ("simulate", trace, *like, "--json", "--out", "kept"),
        ("simulate", trace, *like),
        ("run", trace, "--stub", *INSTANT, "--max-lateness", "1h"),
        ("profile", "--url", replay.stub(*INSTANT).url, "-m", "stub", "--request-count", 2),
        ("report", run, "--json"),
        ("report", run, run),
        ("compare", run, run),
        ("calibrate", run, "--json"),
        ("sweep", trace, *like, "--speeds", "1,2"),
        ("analyze", trace),
        ("validate", trace, "--json"),
    ]:
        result = replay(*command, shell="exec >/dev/full")
        assert result.code > 0 and "error: cannot write to standard output" in result.err, result
    assert replay("report", "kept").code == 0


def test_foreign_text_stays_text_in_every_form(replay, mock, browser):
    server = mock(
        lambda request: request.serve() if request.served else request.reply(500, HOSTILE.encode()),
        get=lambda request: request.reply(200, {"data": [{"id": HOSTILE}]}),
    )
    trace = rows(30, every=80, kind=HOSTILE)
    own = ("--for", f"{HOSTILE}:cache-salt=a", "--slo", f"{HOSTILE}:ttft=1h")
    run = replay.run(trace, "--url", server.url, "--model", HOSTILE, "--max-error-rate", 1, *own)
    named = shutil.copytree(run.folder, replay.folder / HOSTILE.replace("/", ""))
    assert replay("compare", run.folder, named, "--out", "both").code == 0
    replay("analyze", replay.trace(trace), "--tier", "<img>=1k", "--html", "trace.html")
    pages = [run.folder / "report.html", replay.folder / "both/report.html"]
    for page in [*pages, replay.folder / "trace.html"]:
        browser.open(page)
        assert HOSTILE in browser.value("document.body.textContent")
        assert browser.value("[document.images.length, document.scripts.length]") == [0, 1]
        assert browser.value("document.querySelectorAll('figure .line').length") > 0
        assert not browser.errors
    for page in pages:
        text = page.with_suffix(".md").read_text()
        charts = re.findall(r"```mermaid(.*?)```", text, re.DOTALL)
        prose = re.sub(r"(?s)```mermaid.*?```", "", text)
        assert "<img" not in prose and "1+1|" not in prose and "[a](" not in prose
        assert charts and not any(re.search('<|`|onerror="', chart) for chart in charts)
    table = csv.reader((run.folder / "profile_export_aiperf.csv").read_text().splitlines())
    cells = [cell for line in table for cell in line if "1+1" in cell]
    assert cells and all(cell[0].isalpha() and cell.endswith(f"[{HOSTILE}]") for cell in cells)


def test_a_run_with_no_success_shows_nothing_as_zero_latency(replay, browser):
    run = replay.run(rows(5), "--stub", "--error-rate", 1)
    assert "| 0 req/s | 0 tok/s | n/a | n/a | n/a | n/a |" in (run.folder / "report.md").read_text()
    browser.open(run.folder / "report.html")
    assert browser.value("document.querySelector('.banner b').textContent").startswith("INVALID")
    assert not browser.errors


def test_several_folders_give_one_report_with_a_line_a_run(replay, browser):
    first, second = run_mixed(replay), run_mixed(replay, "--speed", 2)
    result = replay("report", first.folder, second.folder, "--out", "both", "--json")
    labels = [first.folder.name, second.folder.name]
    assert [run["label"] for run in result.json["runs"]] == labels
    browser.open(replay.folder / "both/report.html")
    legend = "[...document.querySelector('[data-axis=time] .legend').children]"
    assert browser.value(legend + ".map(key => key.textContent)") == labels
    assert replay("report", first.folder, second.folder, "--out", first.folder).code == 2
    warnings = replay("compare", first.folder, second.folder, "--json").json["warnings"]
    assert "the speed differs: 1 in A, 2 in B" in warnings


def test_compare_fails_only_on_a_regression_over_the_limit(replay):
    base = run_mixed(replay).folder
    slower = shutil.copytree(base, replay.folder / "slower")
    scale_times(slower, 1.2)
    same = replay("compare", base, base, "--fail-on", "ttft:p90=10%")
    assert same.code == 0 and same.out.startswith("UNCHANGED")
    worse = replay("compare", base, slower, "--fail-on", "ttft:p90=10%", "--json")
    assert worse.code == 1 and worse.json["by_kind"]["rag"]["finding"] == "regression"
    assert worse.json["fail_on"][0]["change"] == pytest.approx(0.2)
    assert replay("compare", base, slower, "--fail-on", "ttft:p90=25%").code == 0
    assert replay("compare", slower, base, "--fail-on", "ttft:p90=10%").code == 0
    unjudged = replay("compare", base, slower, "--fail-on", "ttft:p99=10%")
    assert unjudged.code == 2 and "too few rows" in unjudged.err

    records = slower / "profile_export.jsonl"
    records.write_text("".join(records.read_text().splitlines(keepends=True)[::2]))
    assert replay("compare", base, slower, "--fail-on", "errors=1%").code == 2
