"""Runs the binary as a user would, in a folder of the test's own."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from advice import bad_advice

BINARY = Path(os.environ.get("REPLAY_BINARY", "build/replay")).resolve()
PATIENCE = 300  # Seconds. Only a hang takes that long.
CASES = Path(__file__).with_name("cases")
INSTANT = ("--ttft", "0", "--itl", "0")
SANITIZER = os.environ.get("REPLAY_SANITIZE")

uninstrumented = pytest.mark.skipif(
    bool(SANITIZER), reason="limits memory or files, replaces C functions, or needs full speed"
)
not_under_tsan = pytest.mark.skipif(SANITIZER == "tsan", reason="too large for an -O0 build")


def row(timestamp=0, input_length=10, output_length=3, **more):
    return dict(timestamp=timestamp, input_length=input_length, output_length=output_length, **more)


def rows(count, every=0, **fields):
    return [row(i * every, **fields) for i in range(count)]


def read_lines(path):
    """The whole lines of a JSONL file that may still be growing."""
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def values(records, tag):
    return [record["metrics"][tag]["value"] for record in records]


def metadata(records, key):
    return [record["metadata"].get(key) for record in records]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE / 5
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def read_terminal(ours, theirs):
    """All that is written to a pseudo-terminal until its program ends. Closes both sides."""
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while piece := terminal.read(4096):
            shown += piece
    return shown


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Result:
    """A command that has ended and, for a run, its folder."""

    def __init__(self, code, out, err, folder):
        assert "Sanitizer" not in err and "runtime error" not in err, err
        self.code, self.out, self.err, self.folder = code, out, err, folder

    def __repr__(self):
        return f"exit {self.code}\n{self.out}{self.err}"

    def file(self, name):
        return json.loads((self.folder / name).read_text())

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def summary(self):
        return self.file("profile_export_aiperf.json")

    @property
    def records(self):
        found = read_lines(self.folder / "profile_export.jsonl")
        return sorted(found, key=lambda record: record["metadata"]["trace_line"])

    @property
    def sent(self):
        """The measured records, in the order in which their requests started."""
        measured = [r for r in self.records if r["metadata"]["benchmark_phase"] == "profiling"]
        return sorted(measured, key=lambda record: record["metadata"]["request_start_ns"])

    @property
    def rows(self):
        """The counts that are not 0."""
        counts = self.summary["rows"]
        assert counts.pop("selected") == sum(counts.values())
        return {name: count for name, count in counts.items() if count}

    @property
    def errors(self):
        return {e["error_details"]["cause"]: e["count"] for e in self.summary["error_summary"]}

    @property
    def checks(self):
        return {check["name"]: check for check in self.summary["verdict"]["checks"]}

    @property
    def failed_checks(self):
        return [name for name, check in self.checks.items() if not check["passed"]]

    @property
    def warnings(self):
        return "\n".join(self.summary["verdict"]["warnings"])


class Running:
    def __init__(self, process, folder, command):
        self.process, self.folder, self.command = process, folder, command

    def records(self):
        """So far, in the order in which they ended."""
        return read_lines(self.folder / "profile_export.jsonl")

    def finish(self, text=None):
        try:
            out, err = self.process.communicate(text, timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            threads = Path(f"/proc/{self.process.pid}/task").glob("*/wchan")
            pytest.fail(f"it hangs, with its threads in {[path.read_text() for path in threads]}")
        result = Result(self.process.returncode, out or "", err or "", self.folder)
        binary, *words = self.command
        # JSON holds commands and settings beside its messages.
        said = result.err + ("" if "--json" in words else result.out)
        unknown = bad_advice(binary, words, said)
        assert not unknown, f"it advises flags that do not exist: {unknown}\n{result}"
        return result


class Replay:
    def __init__(self, folder, cleanup, binary=BINARY):
        self.folder, self.cleanup, self.binary, self.count = folder, cleanup, binary, 0

    def __call__(self, *args, text=None, **options):
        return self.start(*args, **options).finish(text)

    def commands(self):
        listing = self("--help").out.split("Commands:\n")[1].split("\n\n")[0]
        names = [line.split()[0] for line in listing.splitlines()]
        assert len(names) > 10
        return names

    def start(self, *args, env=None, shell=None, folder=None, **options):
        """`shell` is run before the binary, in the same process: `ulimit -n 64`."""
        ours = ("OPENAI_API_KEY", "REPLAY_LOCK", "SRT_", "AIPERF_", "KV_OFFLOAD", "HF_", "IX_")
        ours += ("SLURM_", "OMPI_", "PMI_", "JOB_COMPLETION")
        environment = {k: v for k, v in os.environ.items() if not k.startswith(ours)} | (env or {})
        prefix = ["bash", "-c", f'{shell}; exec "$@"', "-"] if shell else []
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [self.binary, *map(str, args)]
        process = self.cleanup.enter_context(
            subprocess.Popen(
                prefix + command, cwd=self.folder, env=environment, text=True, **pipes | options
            )
        )
        self.cleanup.callback(process.kill)
        return Running(process, folder, command)

    def new_path(self, suffix=""):
        self.count += 1
        return self.folder / f"{self.count}{suffix}"

    def preloading(self, source, *flags):
        """An environment in which the C functions of `source` replace the C library's."""
        compiler = shutil.which("cc") or pytest.skip("needs a C compiler")
        library = self.new_path(".so")
        command = [compiler, "-shared", "-fPIC", *flags, "-o", library, "-xc", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        return {"LD_PRELOAD": str(library)}

    def trace(self, content):
        if not isinstance(content, list):
            return content
        path = self.new_path(".jsonl")
        path.write_text("".join(json.dumps(item) + "\n" for item in content))
        return path

    def start_run(self, trace, *args, **options):
        """No test depends on this machine's speed, so lateness is given room."""
        folder = self.new_path()
        fixed = ("--out", folder, "--max-lateness", "1h")
        return self.start("run", self.trace(trace), *fixed, *args, folder=folder, **options)

    def run(self, trace, *args, **options):
        return self.start_run(trace, *args, **options).finish()

    def profile(self, *args, **options):
        folder = self.new_path()
        flags = (*args, "--artifact-dir", folder)
        return self.start("profile", *flags, folder=folder, **options).finish()

    def stub(self, *args, port=0):
        """A stub of its own, with its `url`."""
        running = self.start("stub", "--port", port, *args)
        running.url = running.process.stdout.readline().strip()
        assert running.url, running.finish()
        return running
