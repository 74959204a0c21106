"""Finds the flags that a command advises and does not take. Every test's output is held to this."""

import re
import subprocess
from functools import cache

# These tell of an earlier run, so they name the flags of the command that made it.
RETELLING = {"compare", "merge", "report"}
OF_SERVERS = {"--enable-prefix-caching", "--enable-prompt-tokens-details", "--enable-cache-report"}
OF_SERVERS |= {"--scheduling-policy", "--enable-priority-scheduling"}
OF_SERVERS |= {"--error-rate"}  # The stub names it in its errors, which a run quotes.
FOR_A_LATER_RUN = {"convert --osl"}
FLAG = r"(?<![\w-])--[a-z][a-z0-9-]+"


@cache
def takes(binary, command, flag):
    # The first unknown flag is named, and ends the command before it does anything.
    refusal = subprocess.run([binary, command, flag, "--zz"], capture_output=True, text=True).stderr
    return f"{flag} is not an option" not in refusal


def advised(command, text):
    """Each flag in `text`, with the command that it is for."""
    other_command = r"`replay (\w+)` with (.*)|`replay (\w+)([^`]*)`|  replay (\w+)(.*)"
    for match in re.finditer(other_command, text):
        name, words = filter(lambda group: group is not None, match.groups())
        yield from ((name, flag) for flag in re.findall(FLAG, words))
    if command not in RETELLING:
        rest = re.sub(rf"{other_command}|`[^`]*`", "", text)
        yield from ((command, flag) for flag in re.findall(FLAG, rest))


def bad_advice(binary, words, text):
    """`words` is the command line, whose own flags a message may quote."""
    if not words or {"-h", "--help", "--help-all", "help", "generate"} & set(words):
        return set()
    given = set(re.findall(FLAG, " ".join(words)))
    return {
        f"{command} {flag}"
        for command, flag in advised(words[0], text)
        if flag not in given | OF_SERVERS and not takes(binary, command, flag)
    } - FOR_A_LATER_RUN
