"""Invented logs, and their conversion."""

import csv
import io
import json
import random

from harness import read_lines

EPOCH = 1_760_000_000
WORDS = "the of and to in is that for it as with was on be by at this have from or".split()


def text(seed, words):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def chat(*contents, system=None):
    roles = ["user", "assistant"] * len(contents)
    messages = [{"role": r, "content": c} for r, c in zip(roles, contents, strict=False)]
    return [{"role": "system", "content": system}, *messages] if system else messages


def tokens_of(messages):
    """As a server with ChatML counts our words."""
    return sum(len(message["content"].split()) + 5 for message in messages) + 3


def litellm(second, messages, **more):
    call = {"call_type": "acompletion", "status": "success", "model": "m", "messages": messages}
    times = {"startTime": EPOCH + second, "endTime": EPOCH + second + 0.01}
    usage = {"prompt_tokens": tokens_of(messages), "completion_tokens": 7}
    return call | times | usage | more


def chats(count=4, turns=3, step=0.02):
    """Conversations under one system prompt, as (second, messages)."""
    for turn in range(turns):
        for number in range(count):
            contents = [text(f"{number} {k}", 60) for k in range(2 * turn + 1)]
            yield (turn * count + number) * step, chat(*contents, system=text("s", 200))


def write(replay, content, suffix=".log"):
    path = replay.new_path(suffix)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def table(records, **dialect):
    out = io.StringIO()
    writer = csv.DictWriter(out, list(records[0]), **dialect)
    writer.writeheader()
    for record in records:
        writer.writerow({k: json.dumps(v) if isinstance(v, list) else v for k, v in record.items()})
    return out.getvalue()


def convert(replay, log, *args):
    path = replay.new_path(".jsonl")
    result = replay("convert", replay.trace(log), "-o", path, "--json", *args)
    result.path, result.trace = path, read_lines(path)
    return result


def converted(replay, log, *args):
    result = convert(replay, log, *args)
    assert result.code == 0, result
    return result


def column(result, name):
    return [row.get(name) for row in result.trace]
