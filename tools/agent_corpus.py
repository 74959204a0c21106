#!/usr/bin/env python3
"""Write a traces.jsonl of the shape of AgentX's corpus, for the benchmark.

It has as many traces, requests and sub-agents, about as many bytes, and prompts of up to a million
tokens. Its distributions are our own guesses, so it says nothing of a server's score on AgentX.
"""

import argparse
import random
from dataclasses import dataclass, field
from pathlib import Path

TRACES, ROOT_REQUESTS, SUBAGENTS, SUBAGENT_REQUESTS = 393, 56_798, 1_697, 42_029
BLOCK, MOST_BLOCKS, SYSTEM_BLOCKS = 64, 15_469, 300


def shares(rng: random.Random, total: int, count: int, sigma: float) -> list[int]:
    """`count` log-normal numbers of 1 or more that add up to `total`."""
    weights = [rng.lognormvariate(0, sigma) for _ in range(count)]
    scale = (total - count) / sum(weights)
    parts = [1 + int(weight * scale) for weight in weights]
    parts[0] += total - sum(parts)
    return parts


@dataclass
class Context:
    """The ids of a stream's latest prompt, as text, with where each ends in it."""

    text: str = ""
    ends: list[int] = field(default_factory=list)

    def start(self, blocks: int) -> "Context":
        ends = self.ends[:blocks]
        return Context(self.text[: ends[-1]] if ends else "", ends)


class Tree:
    def __init__(self, rng: random.Random) -> None:
        self.rng, self.next_id = rng, 0

    def grow(self, context: Context, blocks: int) -> None:
        length, pieces = len(context.text), []
        for block in range(self.next_id, self.next_id + blocks):
            pieces.append(f"{block},")
            length += len(pieces[-1])
            context.ends.append(length)
        context.text += "".join(pieces)
        self.next_id += blocks

    def request(self, t: float, context: Context, model: str = "large") -> tuple[str, float]:
        """Its JSON, and when it ends."""
        output = min(1 + int(self.rng.lognormvariate(5.8, 1.1)), 32_000)
        api_time = 1 + output / 70
        text = (
            f'{{"t":{t:.3f},"model":"{model}","in":{BLOCK * len(context.ends)},"out":{output},'
            f'"hash_ids":[{context.text[:-1]}],"api_time":{api_time:.3f},"type":"s"}}'
        )
        return text, t + api_time + 0.001

    def subagent(self, number: int, t: float, turns: int) -> tuple[str, float]:
        context, requests, now = Context(), [], t
        self.grow(context, 250)
        for _ in range(turns):
            if len(context.ends) > 3_000:
                context = context.start(250)
            self.grow(context, 1 + int(self.rng.expovariate(1 / 40)))
            text, now = self.request(now, context, "small")
            requests.append(text)
            now += self.rng.lognormvariate(0, 1)
        head = f'"t":{t:.3f},"type":"subagent","agent_id":"a{number}","subagent_type":"Task"'
        tail = f'"status":"completed","models":["small"],"requests":[{",".join(requests)}]'
        return f'{{{head},"duration_ms":{round((now - t) * 1000)},{tail}}}', now

    def entries(self, turns: int, subagents: list[int]) -> list[str]:
        rng, context, entries, now = self.rng, Context(), [], 0.0
        spawns = sorted((rng.randrange(turns), size) for size in subagents)
        self.grow(context, SYSTEM_BLOCKS + 150)
        for turn in range(turns):
            if turn > 0 and rng.random() < 0.05:  # A side call, while the turn before is answered.
                side = context.start(rng.choice([0, len(context.ends) - 1]))
                self.grow(side, 20)
                entries.append(self.request(max(now - 1, 0), side)[0])
            else:
                if len(context.ends) == MOST_BLOCKS:
                    context = context.start(SYSTEM_BLOCKS)
                more = 1 + int(rng.expovariate(1 / 49))
                self.grow(context, min(more, MOST_BLOCKS - len(context.ends)))
                text, now = self.request(now + min(rng.lognormvariate(1, 2), 7200), context)
                entries.append(text)
            spawned_at = now
            while spawns and spawns[0][0] == turn:
                text, end = self.subagent(len(spawns), spawned_at, spawns.pop(0)[1])
                entries.append(text)
                now = max(now, end)
        return entries


def write_corpus(path: Path) -> Path:
    rng = random.Random(1)
    turns = shares(rng, ROOT_REQUESTS, TRACES, 1.1)
    subagents: list[list[int]] = [[] for _ in turns]
    for size in shares(rng, SUBAGENT_REQUESTS, SUBAGENTS, 0.9):
        rng.choices(subagents, turns)[0].append(size)
    with path.open("w", encoding="utf-8") as file:
        for number, (count, sizes) in enumerate(zip(turns, subagents, strict=True)):
            file.write(
                f'{{"id":"trace-{number:03}","models":["large","small"],"block_size":{BLOCK},'
                '"hash_id_scope":"local","requests":['
            )
            file.write(",".join(Tree(rng).entries(count, sizes)) + "]}\n")
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    write_corpus(parser.parse_args().file)
