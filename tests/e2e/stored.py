#!/usr/bin/env python3
"""Runs the seeded commands of stored/commands.txt, and stores digests of what they give.

A command gives an exit code, JSON or a trace on its output, files, and requests to a mock server.
Wording is left out of these, with whatever differs from one run to the next. So are the JSON keys
that stored/keys.txt does not list, since a release may add keys.
"""

import argparse
import hashlib
import json
import re
import shlex
import shutil
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from harness import BINARY, Replay
from mock_server import Mock

STORED = Path(__file__).with_name("stored")
RELEASED = Path(__file__).with_name("released")
VARYING = {"replay_version", "start_time", "end_time", "threads", "identity"}
# A simulation takes these from a hash of its run.json, which has the version.
VARYING |= {"benchmark_id", "x_request_id"}
VARYING |= {"x_correlation_id", "root_correlation_id", "parent_correlation_id"}
# Of a run in real time, only these do not depend on the machine's speed.
LIVE_METADATA = (
    "benchmark_phase trace_line conversation_num conversation_id turn_index kind outcome "
    "input_length output_length agent_depth stream_num lane message_count"
).split()
LIVE_METRICS = "input_sequence_length output_sequence_length usage_prompt_tokens".split()
LIVE_SUMMARY = (
    "rows request_count error_summary input_sequence_length output_sequence_length".split()
)


def read_sections(name):
    """The lines under each `[heading]` of a file in stored/."""
    sections = re.findall(r"(?m)^\[(.+)\]\n((?:.+\n)*)", (STORED / name).read_text())
    return {heading: lines.splitlines() for heading, lines in sections}


def stable(value):
    """Without wording, which is any text with a space, and without a float's last digits."""
    if isinstance(value, dict):
        return {key: stable(item) for key, item in value.items() if key not in VARYING}
    if isinstance(value, list):
        return [stable(item) for item in value]
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(f"{value:.6g}")
    return "..." if isinstance(value, str) and " " in value else value


def parse(name, text):
    """A file's JSON, its lines, or None if it is only meant for people."""
    if name.endswith(".json"):
        return json.loads(text)
    if name.endswith(".jsonl"):
        return [json.loads(line) for line in text.splitlines()]
    if name.endswith(".yaml"):
        pairs = re.findall(r"(?m)^ *([\w-]+): *([^#\n]*?) *(?:#.*)?$", text)
        return [[key, float(v) if re.fullmatch(r"[\d.]+", v) else v] for key, v in pairs]
    if name.endswith((".csv", ".out")):
        return [line.replace(" ", "_") for line in text.splitlines()]
    return None


def without_real_times(name, content):
    def only(keys, found):
        return {key: found[key] for key in keys if key in found}

    if name == "run.json":
        return content | {"start_ns": 0}
    if name == "profile_export_aiperf.json":
        return only(LIVE_SUMMARY, content)
    if name == "profile_export.jsonl":
        records = [
            only(LIVE_METADATA, record["metadata"]) | only(LIVE_METRICS, record["metrics"])
            for record in content
        ]
        return sorted(records, key=json.dumps)
    return None


def as_sent(requests):
    """Sorted by their bodies, and with random ids numbered in order of first use."""
    ids = {}

    def header(name, value):
        if name in ("Host", "User-Agent"):
            return "..."
        return re.sub(r"[\da-f-]{36}", lambda id: str(ids.setdefault(id[0], len(ids))), value)

    requests = sorted(requests, key=lambda request: json.dumps(request["body"]))
    return {
        "paths": [request["path"] for request in requests],
        "bodies": [json.dumps(request["body"]) for request in requests],
        "headers": [
            sorted(f"{k}: {header(k, v)}" for k, v in r["headers"].items()) for r in requests
        ],
    }


def serve(request):
    """Counts the words of all messages, so that the client finds its prompts whole."""
    messages = request.body.get("messages", [{"content": request.body.get("prompt")}])
    request.serve(prompt_tokens=8 + sum(len(str(m["content"]).split()) for m in messages))


def outputs_of_command(replay, command):
    before = set(replay.folder.rglob("*"))
    words = shlex.split(command)
    is_live = "URL" in command
    if is_live:
        server = replay.cleanup.enter_context(Mock(serve))
        words = [word.replace("URL", server.url) for word in words]
        words += ["--max-lateness", "1h"] * (words[0] == "run")
    result = replay(*words)

    outputs = {"exit": result.code}
    if "--json" in words and result.out:
        outputs["stdout"] = stable(result.json)
    elif words[0] in ("convert", "synth") and "-o" not in words:
        outputs["stdout"] = result.out.splitlines()
    if is_live:
        outputs["requests"] = as_sent(server.requests) | {"probes": len(server.probes)}
    for path in sorted(set(replay.folder.rglob("*")) - before):
        if path.is_file():
            content = parse(path.name, re.sub(r"127\.0\.0\.1:\d+", "HOST", path.read_text()))
            if is_live:
                content = without_real_times(path.name, content)
            outputs[str(path.relative_to(replay.folder))] = stable(content)
    return outputs


def outputs_of(case, binary=BINARY):
    """Each output of a case, named by its command's number and its file."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        shutil.copytree(STORED / "inputs", folder, dirs_exist_ok=True)
        Path(folder, "corpus.txt").write_text(" ".join(f"word {n * n}" for n in range(11_000)))
        if "released/" in "".join(CASES[case]):
            shutil.copytree(RELEASED, Path(folder, "released"))
        replay = Replay(Path(folder), cleanup, binary)
        return {
            f"{number}:{name}": content
            for number, command in enumerate(CASES[case], 1)
            for name, content in outputs_of_command(replay, command).items()
        }


def collect_keys(value, parent, keys):
    if isinstance(value, dict):
        keys[parent].update(value)
        for key, item in value.items():
            collect_keys(item, key, keys)
    elif isinstance(value, list):
        for item in value:
            collect_keys(item, parent, keys)


def with_known_keys(value, parent, keys):
    if isinstance(value, dict):
        return {k: with_known_keys(v, k, keys) for k, v in value.items() if k in keys[parent]}
    if isinstance(value, list):
        return [with_known_keys(item, parent, keys) for item in value]
    return value


def file_name(output):
    return re.split("[:/]", output)[-1]


def known(outputs):
    keys = defaultdict(set)
    for line in (STORED / "keys.txt").read_text().splitlines():
        parent, names = line.split(": ")
        keys[parent] = set(names.split())
    return {name: with_known_keys(value, file_name(name), keys) for name, value in outputs.items()}


def digests(outputs):
    """For each output, a digest of each of its larger parts and one of the rest."""

    def digest(value):
        return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:6]

    def parts(value):
        if not isinstance(value, dict):
            return [f"all={digest(value)}"] if isinstance(value, list) else [f"is={value}"]
        large = {
            key: item
            for key, item in sorted(value.items())
            if item and isinstance(item, dict | list) and "unit" not in item
        }
        rest = {key: item for key, item in value.items() if key not in large}
        return [f"{key}={digest(item)}" for key, item in (large | {"rest": rest}).items()]

    return {name: parts(value) for name, value in known(outputs).items() if value is not None}


def leaves(value, path=""):
    """A line for each value, to compare two binaries by."""
    if not isinstance(value, dict | list) or not value:
        return [f"{path} = {str(value)[:300]}"]
    items = sorted(value.items()) if isinstance(value, dict) else enumerate(value)
    return [line for key, item in items for line in leaves(item, f"{path}/{key}")]


def lines_of(outputs):
    """A line for each output that has a digest, and one with the names of a folder's others."""
    others = defaultdict(list)
    for name in (name for name, value in outputs.items() if value is None):
        others[name.removesuffix(file_name(name))].append(file_name(name))
    lines = [" ".join([name, *parts]) for name, parts in digests(outputs).items()]
    return sorted(lines + [" ".join([folder, *names]) for folder, names in others.items()])


def store(cases):
    outputs = {case: outputs_of(case) for case in cases or CASES}
    if not cases:
        keys = defaultdict(set)
        for found in outputs.values():
            for name, value in found.items():
                collect_keys(value, file_name(name), keys)
        lines = [f"{parent}: {' '.join(sorted(keys[parent]))}\n" for parent in sorted(keys)]
        (STORED / "keys.txt").write_text("".join(lines))
    stored = read_sections("outputs.txt") if cases else {}
    stored |= {case: lines_of(found) for case, found in outputs.items()}
    sections = ["\n".join([f"[{case}]", *stored[case], ""]) for case in CASES]
    (STORED / "outputs.txt").write_text("\n".join(sections))


CASES = read_sections("commands.txt")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="*", help="default: all of them, and keys.txt too")
    store(parser.parse_args().case)
