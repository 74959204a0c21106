"""Seeded commands give what they gave before. docs/development.md says how to store anew."""

import os
from difflib import unified_diff

import pytest
from stored import CASES, known, leaves, lines_of, outputs_of, read_sections

REFERENCE = os.environ.get("REPLAY_REFERENCE")


def differences(case, outputs):
    if not REFERENCE:
        return "Set REPLAY_REFERENCE to an earlier binary to see the values that differ."
    old, new = leaves(known(outputs_of(case, os.path.abspath(REFERENCE)))), leaves(known(outputs))
    return "\n".join(list(unified_diff(old, new, REFERENCE, "now", n=0, lineterm=""))[:60])


def parts(lines):
    return {f"{name} {part}" for name, *words in map(str.split, lines) for part in words}


@pytest.mark.parametrize("case", CASES)
def test_the_outputs_are_the_stored_ones(case):
    outputs = outputs_of(case)
    changed = sorted(parts(read_sections("outputs.txt")[case]) - parts(lines_of(outputs)))
    if changed:
        pytest.fail("\n".join(["Changed or gone:", *changed, differences(case, outputs)]), False)
