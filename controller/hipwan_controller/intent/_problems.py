"""What is wrong with a network file, and the words to say it in."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches

KeyPath = tuple[str | int, ...]
Faults = Iterator[tuple[KeyPath, str]]

_LISTED = 50
_QUOTED = 70


@dataclass(frozen=True, kw_only=True)
class Problem:
    filename: str
    line: int
    message: str
    path: KeyPath = ()
    """The keys and list positions that lead to the fault. Empty if the file could not be read that far."""
    relative_path: KeyPath | None = None
    """After an edit, the path from the value that was edited. None if the fault lies outside it."""

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}: {self.message}"


class IntentError(Exception):
    """A network file was refused. Its text has one line for each problem."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        # An alias or a default shows one fault in many places.
        distinct = {str(problem): problem for problem in problems}
        self.problems = tuple(sorted(distinct.values(), key=lambda problem: problem.line))
        super().__init__(self.problems)

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:_LISTED]]
        if rest := self.problems[_LISTED:]:
            lines.append(f"{rest[0].filename}: and {len(rest)} more, from line {rest[0].line} on")
        return "\n".join(lines)


def quote(text: str) -> str:
    """`text` in quotes, short, on one line, and with invisible characters spelt out."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:_QUOTED])
    return f'"{shown}..."' if len(text) > _QUOTED else f'"{shown}"'


def closest(word: str, choices: Iterable[str]) -> str | None:
    by_folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word[:_QUOTED].casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str], *, otherwise: str) -> str:
    """The remedy for a `word` that should have been one of `choices`."""
    match = closest(word, choices)
    return f"did you mean {quote(match)}?" if match else otherwise
