"""The manual: the tutorial's commands work as shown, and the pages hang together."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from harness import SANITIZER, uninstrumented

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
REFERENCE = ROOT / "docs/reference.md"
# What a live command prints depends on the machine, but for this.
CERTAIN = {
    "runs/large": ["VALID 108 of 108 rows succeeded", "own prefill (estimated)"],
    "runs/small": ["OBJECTIVE MISSED TTFT p90 is", "the likely cause is KV pressure"],
    "compare": ["differ in the KV pool (400,000 tokens in A, 36,000 tokens in B)", "Preemptions"],
    "calibrate": ["The run had 1 worker of vLLM with 400,000 KV tokens"],
    "sweep": ["SIMULATED: 5 WORKERS", "Outside the calibration:"],
}


def squeezed(text):
    return " ".join(text.split())


def steps_of(page):
    """The words of each command after `replay`, and the output that the page shows for it."""
    for block in re.findall(r"```console\n(.*?)```", page, re.DOTALL):
        for step in re.split(r"(?m)^\$ replay ", block.replace("\\\n", ""))[1:]:
            command, shown = step.split("\n", 1)
            yield shlex.split(command), shown


def check(result, words, shown):
    assert result.code == (1 if words[-1] == "runs/small" and words[0] == "run" else 0), result
    parts = CERTAIN.get(words[-1] if words[0] == "run" else words[0]) or shown.split("...")
    for part in map(squeezed, parts):
        assert part in squeezed(shown) and part in squeezed(result.out), result


@pytest.fixture
def steps(replay):
    (setup,) = re.findall(r"```sh\n(.*?)```", TUTORIAL, re.DOTALL)
    subprocess.run(["bash", "-ec", setup], cwd=replay.folder, check=True)
    found = list(steps_of(TUTORIAL))
    commands = [words[0] for words, _ in found]
    assert commands == ["stub", "stub", "validate", "run", "run", "compare", "calibrate", "sweep"]
    return found


@uninstrumented
def test_the_tutorial_works_as_it_is_written(replay, steps):
    """But for the plan: a busy machine shows in the fit, and so in the plan's answer."""
    urls, runs = {}, []
    for words, shown in steps[:-1]:
        if words[-1] == "&":  # On a free port, in place of the page's.
            *flags, _, port = words[1:-1]
            urls[f"localhost:{port}"] = replay.stub(*flags).url
        elif words[0] == "run":  # Side by side, to save time.
            flags = [urls.get(word, word) for word in words]
            runs.append((replay.start(*flags, "--max-lateness", "1h"), words, shown))
        else:
            while runs:
                running, *step = runs.pop()
                check(running.finish(), *step)
            check(replay(*words), words, shown)


def test_the_page_on_mixed_traffic_works_as_it_is_written(replay):
    page = (ROOT / "docs/mixing.md").read_text()
    (setup,) = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    script = setup + 'printf %s "$MIX"'
    mix = subprocess.check_output(["bash", "-ec", script], cwd=replay.folder, text=True)
    found = list(steps_of(page.replace("$MIX", mix)))
    assert len(found) == 3
    for words, shown in found[: 1 if SANITIZER else None]:
        printed = squeezed(replay(*words).out)
        assert [part for part in shown.split("...") if squeezed(part) not in printed] == []


def step_time(path):
    pairs = re.findall(r"(\w+_[mun]s): ([\d.]+)", path.read_text())
    return {name: float(value) for name, value in pairs}


def test_the_tutorials_fit_finds_its_server_and_gives_its_plan(replay, steps):
    """The first run is made in virtual time, where no machine is busy."""
    run, calibrate, sweep = steps[3][0], steps[-2], steps[-1]
    url = run.index("--url")
    assert replay("simulate", *run[1:url], "--like", "server.yaml", *run[url + 2 :]).code == 0
    for words, shown in (calibrate, sweep):
        check(replay(*words), words, shown)
    true, fitted = (step_time(replay.folder / name) for name in ("server.yaml", "fitted.yaml"))
    assert len(true) == 5 and fitted == pytest.approx(true, rel=0.15)


def test_the_reference_is_what_the_binary_prints(replay):
    is_current = replay("generate", "reference").out == REFERENCE.read_text()
    assert is_current, "it is stale; run: build/replay generate reference > docs/reference.md"
    headings = re.findall(r"(?m)^## (.*)", REFERENCE.read_text())
    assert headings == ["Options", "Model file", "Metrics", "Errors", "AIPerf flags"]


def reference_rows(heading):
    """The cells of each row of the tables under a heading."""
    section = REFERENCE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| `")]


def test_the_reference_has_every_flag_of_every_command(replay):
    listed = {name for row in reference_rows("Options") for name in row[0].split("`")}
    for command in replay.commands():
        entries = re.findall(r"(?m)^  (-[\w.-]+(?:, -[\w.-]+)*)", replay(command, "--help-all").out)
        assert {name for names in entries for name in names.split(", ")} <= listed, command


def test_the_reference_defines_every_metric_of_a_run(replay):
    (replay.folder / "model.yaml").write_text(
        "kv_tokens: 100k\npage_size: 16\nprefill_workers: 1\ndecode_workers: 1\n"
        "step_time: {floor_ms: 5, token_us: 5}\n"
    )
    load = ["--isl", 200, "--osl", 10, "--concurrency", 2, "--max-rows", 20, "--slo", "ttft=1s"]
    run = replay("simulate", *load, "--like", "model.yaml", "--gpus", 2, "--out", "run", "--json")
    units = {
        key: value["unit"]
        for key, value in run.json.items()
        if isinstance(value, dict) and "unit" in value and key != "ttft_split"  # That is a table.
    }
    for line in (replay.folder / "run/profile_export.jsonl").read_text().splitlines():
        units |= {key: value["unit"] for key, value in json.loads(line)["metrics"].items()}
    rows = reference_rows("Metrics")
    assert len(units) > 50 and all(meaning for *_, meaning in rows)
    assert units.items() <= {key.strip("`"): unit for key, unit, _ in rows}.items()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_page_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()
