"""A form for one entry of the network file.

Only the fields that the operator touched are written. So a save keeps the keys that the form does not show
and the spelling of the rest, and after a conflict what was typed can be laid over the other editor's change.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from flask import render_template, request
from flask.typing import ResponseReturnValue

from hipwan_controller.intent import IntentError, KeyPath, Problem, quote
from hipwan_controller.service import PreconditionError, RevisionEntry
from hipwan_web._pages.editing.fields import Fault, Field, FormError, with_plain_newlines
from hipwan_web._pages.editing.review import Proposal, Trail, Version, placed, review, rivals_of, unchanged
from hipwan_web._pages.editing.snapshot import Entry, digest

_SIDES: Mapping[KeyPath, KeyPath] = {("between", 0): ("src",), ("between", 1): ("dst",)}


@dataclass(frozen=True, kw_only=True)
class Form:
    title: str
    trail: Trail
    version: Version
    fields: Sequence[Field]
    entry: Entry
    """As the file has it now, or as a new one starts."""
    propose: Callable[[Entry], Proposal]
    """From the entry as it was typed. It may raise `FormError`."""
    is_new: bool = False
    note: str = ""
    address: str = ""
    """Where it is sent, if not to the page's own address."""
    removal: str = ""
    """The address that removes the entry."""

    def respond(self) -> ResponseReturnValue:
        if request.method != "POST":
            return self.show({})
        touched, faults = self._touched()
        if (rivals := rivals_of(self.version)) is not None:
            return self.show(touched, [*faults, *self._clashes(touched)], rivals)
        if faults or request.form.get("step") == "back":
            return self.show(touched, faults)
        return self.submit(touched)

    def submit(self, touched: Mapping[str, str]) -> ResponseReturnValue:
        """Go on to the plan, or from there to the save."""
        try:
            entry = self._written(touched)
            if entry == self.entry and not self.is_new:
                return unchanged(self.trail)
            proposal = self.propose(entry)
        except FormError as error:
            return self.show(touched, error.faults)
        texts = {**self._texts(), **touched}
        try:
            return review(self.title, self.trail, self.version, proposal, self._marks() | texts)
        except IntentError as error:
            return self.show(touched, [self._fault(each, proposal.focus, texts) for each in error.problems])
        except PreconditionError:
            return self.show(touched, rivals=[])

    def show(
        self,
        touched: Mapping[str, str],
        faults: Sequence[Fault] = (),
        rivals: list[RevisionEntry] | None = None,
    ) -> ResponseReturnValue:
        page = render_template(
            "editing/form.html",
            form=self,
            title=self.title,
            trail=self.trail,
            version=self.version,
            texts={**self._texts(), **touched},
            carried=self._marks(),
            faults=faults,
            rivals=rivals,
        )
        return page, 409 if rivals is not None else 422 if faults else 200

    def _texts(self) -> dict[str, str]:
        return {field.name: field.text_in(self.entry) for field in self.fields}

    def _marks(self) -> dict[str, str]:
        """By these the next request tells which fields were touched, even if the file has changed by then."""
        return {f"was.{name}": digest(text) for name, text in self._texts().items()}

    def _touched(self) -> tuple[dict[str, str], list[Fault]]:
        touched, faults = {}, []
        for field in self.fields:
            text = request.form.get(field.name)
            if field.decode and (upload := request.files.get(f"upload.{field.name}")):
                try:
                    text = field.decode(upload.read())
                except ValueError as error:
                    faults.append(Fault(field.name, str(error)))
            if text is not None:
                text = with_plain_newlines(text)
                if digest(text) != request.form.get(f"was.{field.name}"):
                    touched[field.name] = text
        return touched, faults

    def _clashes(self, touched: Mapping[str, str]) -> Iterator[Fault]:
        for name, theirs in self._texts().items():
            if touched.get(name, theirs) != theirs and digest(theirs) != request.form.get(f"was.{name}"):
                change = "changed this too" if "\n" in theirs else f"made this {quote(theirs)}"
                yield Fault(name, f"the other change {change}; saving yours would undo that")

    def _written(self, touched: Mapping[str, str]) -> Entry:
        entry, faults, texts = self.entry, [], self._texts()
        for field in self.fields:
            text = touched.get(field.name, texts[field.name])
            try:
                if field.required and not text.strip():
                    raise ValueError("fill this in")
                if text != texts[field.name]:
                    entry = field.written(entry, text)
            except ValueError as error:
                faults.append(Fault(field.name, str(error)))
        if faults:
            raise FormError(*faults)
        return entry

    def _fault(self, problem: Problem, focus: KeyPath, texts: Mapping[str, str]) -> Fault:
        if not focus:  # The form's one field is the whole file.
            return Fault(self.fields[0].name, problem.message, problem.line)
        if problem.path[: len(focus)] != focus:
            return Fault(None, placed(problem))
        path = problem.path[len(focus) :]
        path = _SIDES.get(path[:2], path)
        for field in self.fields:
            if path[: len(field.path)] == field.path:
                line = _line_of(path[len(field.path) :], texts[field.name]) if field.shape.rows > 1 else None
                return Fault(field.name, problem.message, line)
        # A fault of the entry as a whole is with the first key that it quotes, or else with the entry's name.
        names = {field.name for field in self.fields}
        blamed = [*re.findall(r'"(\w+)[":]', problem.message), "name"]
        return Fault(next((name for name in blamed if name in names), None), problem.message)


def _line_of(path: KeyPath, text: str) -> int | None:
    """In a text with one item of a list on each line that is not blank."""
    lines = [number for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    return lines[path[0]] if path and isinstance(path[0], int) else None
