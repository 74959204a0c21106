#!/usr/bin/env python3
"""Write a log in LiteLLM's layout, for the benchmark of `replay convert`.

Every request holds its whole history, as a gateway sees it. With `--turns 1` nothing but the system
prompt is ever repeated, which takes a conversion the most memory.
"""

import argparse
import json
import random
import string
from collections.abc import Iterator
from pathlib import Path

OPEN_CONVERSATIONS, SYSTEM_PROMPTS = 200, 20
Message = dict[str, str]


class Writer:
    """Cuts messages from one long text, and numbers them so that no two begin alike."""

    def __init__(self, rng: random.Random) -> None:
        self.rng, self.count = rng, 0
        letters = string.ascii_lowercase
        words = ["".join(rng.choices(letters, k=rng.randint(2, 8))) for _ in range(5_000)]
        self.text = " ".join(rng.choices(words + [".\n"] * 300, k=400_000))

    def message(self, role: str, mean_bytes: int) -> Message:
        self.count += 1
        start = self.rng.randrange(len(self.text) // 2)
        end = start + 20 + int(self.rng.expovariate(1 / mean_bytes))
        return {"role": role, "content": f"{self.count} {self.text[start:end]}"}


def tokens_in(messages: list[Message]) -> int:
    return sum(4 + len(message["content"]) // 4 for message in messages)


def log_rows(turns: int) -> Iterator[dict[str, object]]:
    rng = random.Random(1)
    writer, now = Writer(rng), 1.76e9
    systems = [writer.message("system", 1_000) for _ in range(SYSTEM_PROMPTS)]
    histories: list[list[Message]] = [[] for _ in range(OPEN_CONVERSATIONS)]
    while True:
        history = rng.choice(histories)
        if not history or rng.random() < 1 / turns:
            history[:] = [rng.choice(systems)]
        history.append(writer.message("user", 8_000 // turns))
        reply = writer.message("assistant", 800)
        now += rng.expovariate(10)
        yield {
            "id": f"chatcmpl-{rng.getrandbits(128):x}",
            "call_type": "acompletion",
            "status": "success",
            "model": "chat",
            "startTime": now,
            "endTime": now + 2,
            "prompt_tokens": tokens_in(history),
            "completion_tokens": tokens_in([reply]),
            "messages": history,
            "response": {"choices": [{"index": 0, "finish_reason": "stop", "message": reply}]},
        }
        history.append(reply)


def write_log(path: Path, turns: int, size: int = 10**9) -> Path:
    with path.open("w", encoding="ascii") as file:
        for row in log_rows(turns):
            size -= file.write(json.dumps(row) + "\n")
            if size <= 0:
                break
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--turns", type=int, default=8, help="of a conversation, on average")
    arguments = parser.parse_args()
    write_log(arguments.file, arguments.turns)
