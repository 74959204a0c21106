#!/usr/bin/env python3
"""Measure how much a replay client shows in its own numbers. docs/performance.md has the method.

Needs two quiet cores, GNU time, wrk and nginx.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench import clients, limit, offline, proxy, traffic
from bench.rig import Rig
from bench.table import Bench, Figure, Figures, typical

Part = Callable[[Bench], Figures]

FOR_ALL: list[Part] = [limit.token_cost, limit.request_rate]
WITH_RECORDS: list[Part] = [
    traffic.bursts,
    traffic.moderate,
    traffic.heavy,
    traffic.heavier,
    traffic.conversations,
    traffic.closed_loop,
    traffic.some_agents,
]
FOR_BUILDS: list[Part] = [traffic.flood, offline.simulator]
FOR_REPLAY: list[Part] = [
    offline.deployments,
    traffic.all_agents,
    traffic.events,
    traffic.idle,
    traffic.whole_trace,
    offline.reading,
    offline.scrapes,
    offline.convert,
    proxy.recording,
]
PARTS = FOR_ALL + WITH_RECORDS + FOR_BUILDS + FOR_REPLAY
NEED_CONVERSATION = {traffic.bursts, traffic.whole_trace, offline.reading, offline.simulator}


def parse_arguments() -> argparse.Namespace:
    data = os.environ.get("REPLAY_TEST_DATA", ".")
    names = [part.__name__ for part in PARTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path(__file__).parents[1] / "build/replay")
    parser.add_argument(
        "--conversation",
        type=Path,
        default=Path(data, "mooncake/conversation_trace.jsonl"),
        help="Mooncake's conversation_trace.jsonl",
    )
    parser.add_argument("--seconds", type=int, default=20, help="the scale of the loads' lengths")
    parser.add_argument("--rounds", type=int, default=5, help="whose medians are shown")
    parser.add_argument("--peer-rounds", type=int, default=3, help="for AIPerf and each --peer")
    parser.add_argument("--baseline", type=Path, help="an earlier build of replay, for a column")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument(
        "--aiperf", metavar="COMMAND", help="such as 'aiperf profile --tokenizer Qwen/Qwen3-0.6B'"
    )
    parser.add_argument(
        "--endpoints",
        metavar="COMMAND",
        help="MLPerf's client: 'python -m inference_endpoint.utils.benchmark_httpclient'",
    )
    parser.add_argument(
        "--peer",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "COMMAND"),
        help="plays {trace} on its schedule against {url}, and writes {out}/profile_export.jsonl",
    )
    args = parser.parse_args()
    needed = ["time", args.binary, args.binary.with_name("timing_server")]
    needed += ["wrk"] if {"heavy", "token_cost", "request_rate"} & {*args.only} else []
    needed += [proxy.find_nginx()] if "recording" in args.only else []
    needed += [args.binary.with_name("scrape_hour")] if "scrapes" in args.only else []
    for program in needed:
        if not shutil.which(program):
            parser.error(
                f"{program} is missing: run `apt-get install time wrk nginx-light` and "
                "`tools/build.sh replay scrape_hour timing_server`"
            )
    return args


def peers_of(args: argparse.Namespace) -> list[clients.Client]:
    peers = [clients.replay(args.baseline, "baseline")] if args.baseline else []
    peers += [clients.WRK]
    peers += [clients.endpoints(args.endpoints)] if args.endpoints else []
    peers += [clients.aiperf(args.aiperf)] if args.aiperf else []
    return peers + [clients.Client(name, command, is_slow=True) for name, command in args.peer]


def takes_part(peer: clients.Client, part: Part) -> bool:
    if part in WITH_RECORDS:
        return peer.has_records
    return part in FOR_ALL or (part in FOR_BUILDS and peer.binary is not None)


def main() -> None:
    args = parse_arguments()
    ours, peers = clients.replay(args.binary), peers_of(args)
    table: dict[str, dict[str, list[Figure]]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        rig = Rig(args.binary, Path(scratch))
        for part in (part for part in PARTS if part.__name__ in args.only):
            if part in NEED_CONVERSATION and not args.conversation.exists():
                print(f"skipped {part.__name__}: it needs --conversation", file=sys.stderr)
                continue
            for number in range(args.rounds):
                others = (peer for peer in peers if number < args.peer_rounds or not peer.is_slow)
                for client in (ours, *(peer for peer in others if takes_part(peer, part))):
                    for figure in part(Bench(rig, client, args.seconds, args.conversation)):
                        print(
                            f"{client.name}: {figure.label}: {typical([figure])}", file=sys.stderr
                        )
                        table.setdefault(figure.label, {}).setdefault(client.name, []).append(
                            figure
                        )
    names = [one.name for one in (ours, *peers) if any(one.name in row for row in table.values())]
    print(f"| | {' | '.join(names)} |\n|---|{'---|' * len(names)}")
    for label, rounds in table.items():
        cells = (typical(rounds[name]) if name in rounds else "not run" for name in names)
        print(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
