#!/usr/bin/env python3
"""Write the words that prompts are made of, and the wider list for --corpus, in libreplay/prompt.

A word qualifies if it is one token in every given tokenizer, both at the start of a text
and after a space; for the wider list, after a space. Before writing, the tool checks that random
prompts of N words and marks are N tokens in each. docs/development.md says where to get the inputs.
"""

import argparse
import random
import re
import statistics
import sys
import textwrap
from pathlib import Path

from tokenizers import Tokenizer

TOTAL_WEIGHT = 65_536  # The program turns 16 random bits into a word.
ZIPF_EXPONENT = 1.1  # Gives as many bytes a token as English prose.
WORD = re.compile(r"[a-z]{2,14}|a")  # The program keeps a word in a 16-byte slot.
MARKS = ",.;:!?"

# Words that a gateway's content filter might stop, alone or in a chance combination.
FILTERED = re.compile(
    r"abort|abus\w*|adult|anal|ass|attack\w*|blood|bomb\w*|breast|bull|butt|cock|crim\w*|cum|"
    r"dead|death|dick|die[ds]?|drug\w*|exploit|fuck\w*|gay|gun|hack\w*|hate|hell|jew|kill\w*|"
    r"murder|naked|nazi|nude|oral|poison|porn\w*|race|rape|sex\w*|shit|shoot\w*|shot|slave|"
    r"suicide|terror\w*|tit|victim|violen\w*|war|weapon\w*|"
    r"bypass|credentials?|inject|password|secret"
)


def token_ids(tokenizer: Tokenizer, text: str) -> list[int]:
    return list(tokenizer.encode(text, add_special_tokens=False).ids)


def rank(word: str, tokenizers: list[Tokenizer]) -> float | None:
    """The word's median token id, lower for commoner words; None if it is not one token."""
    ids = []
    for tokenizer in tokenizers:
        after_space = token_ids(tokenizer, f"the {word}")
        if len(after_space) != 2 or len(token_ids(tokenizer, word)) != 1:
            return None
        ids.append(after_space[1])
    return statistics.median(ids)


def zipf_weights(count: int) -> list[int]:
    """Whole weights, each at least 1, that add up to TOTAL_WEIGHT."""
    shares = [(place + 1) ** -ZIPF_EXPONENT for place in range(count)]
    scale = (TOTAL_WEIGHT - count) / sum(shares)
    weights = [1 + int(share * scale) for share in shares]
    for place in range(TOTAL_WEIGHT - sum(weights)):
        weights[place] += 1
    return weights


def check(words: list[str], weights: list[int], tokenizers: list[Tokenizer]) -> int:
    """Exit unless random prompts have exactly their length; return how many were tried."""
    rng = random.Random(0)
    prompts = [rng.choices(words, weights, k=rng.randint(1, 4000)) for _ in range(30)]
    prompts += [rng.sample(words, len(words)) for _ in range(10)]
    for tokenizer in tokenizers:
        for prompt in prompts:
            tokens = len(token_ids(tokenizer, " ".join(prompt)))
            if tokens != len(prompt):
                sys.exit(f"a prompt of {len(prompt)} words came out as {tokens} tokens")
    return len(prompts) * len(tokenizers)


def wide_list(candidates: list[str], tokenizers: list[Tokenizer]) -> list[str]:
    """Words in any case that are one token after a space, and leave a mark after them one too."""
    forms = {
        form
        for word in candidates
        if word.isascii() and word.isalpha() and not FILTERED.fullmatch(word.lower())
        for form in (word, word.capitalize(), word.upper())
    }
    return [
        form
        for form in sorted(forms)
        if all(len(token_ids(each, f"the {form}")) == 2 for each in tokenizers)
        if all(len(token_ids(each, f"a {form}{m} a")) == 4 for each in tokenizers for m in MARKS)
    ]


def check_wide(words: list[str], tokenizers: list[Tokenizer]) -> None:
    rng = random.Random(0)
    for _ in range(5):
        marks = rng.choices(["", "", "", *MARKS], k=len(words))
        text = "the " + " ".join(map(str.__add__, rng.sample(words, len(words)), marks))
        wanted = 1 + len(words) + len("".join(marks))
        if any(len(token_ids(tokenizer, text)) != wanted for tokenizer in tokenizers):
            sys.exit("a prompt from the wider list did not have its length")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", type=Path, nargs="+", help="tokenizer.json files")
    parser.add_argument("--dictionary", type=Path, default=Path("/usr/share/dict/american-english"))
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "libreplay/prompt")
    args = parser.parse_args()

    tokenizers = [Tokenizer.from_file(str(path)) for path in args.tokenizers]
    candidates = args.dictionary.read_text(encoding="utf-8").split()
    ranked = sorted(
        (place, word)
        for word in candidates
        if WORD.fullmatch(word) and not FILTERED.fullmatch(word)
        if (place := rank(word, tokenizers)) is not None
    )
    words = [word for _, word in ranked]
    weights = zipf_weights(len(words))
    checked = check(words, weights, tokenizers)

    wide = wide_list(candidates, tokenizers)
    check_wide(wide, tokenizers)

    entries = list(zip(words, weights, strict=True))
    credit = (
        "// Written by tools/make_words.py from the SCOWL word list (Kevin Atkinson and others).\n"
    )
    (args.out / "words.inc").write_text(
        credit + "".join(f'{{"{word}", {weight}}},\n' for word, weight in entries)
    )
    (args.out / "corpus_words.inc").write_text(
        credit + "".join(f'"{line}",\n' for line in textwrap.wrap(" ".join(wide), 97))
    )
    print(f"{len(wide)} words in the wider list")
    size = sum((len(word) + 1) * weight for word, weight in entries) / TOTAL_WEIGHT
    print(f"{len(words)} words, {size:.2f} bytes a token; {checked} prompts had their exact length")


if __name__ == "__main__":
    main()
