"""Small Weka traces."""

import json


def request(t, ids, out=3, block=16, tail=5):
    length = block * len(ids) + tail
    return {"type": "s", "t": t, "api_time": 0.01, "in": length, "out": out, "hash_ids": ids}


def tree(name, turns=6, step=0.05, grow=4, block=16):
    """A root that grows by `grow` blocks a turn, and after its second turn a sub-agent of three."""

    def stream(first_id, count, start=0):
        ids = [0, 1, *range(first_id, first_id + grow * count)]
        return [
            request(start + k * step, ids[: 2 + grow * (k + 1)], block=block) for k in range(count)
        ]

    requests = stream(100, turns)
    child = {"type": "subagent", "agent_id": "a", "t": 1.5 * step, "duration_ms": 2400 * step}
    requests.insert(2, child | {"requests": stream(5000, 3, 1.5 * step)})
    return {"id": name, "block_size": block, "system_tokens": 2 * block, "requests": requests}


def write_trees(path, trees):
    """As lines or, without a suffix, as a folder."""
    if path.suffix:
        path.write_text("".join(json.dumps(one) + "\n" for one in trees))
        return path
    path.mkdir()
    for one in trees:
        (path / f"{one['id']}.json").write_text(json.dumps(one, indent=1))
    return path
