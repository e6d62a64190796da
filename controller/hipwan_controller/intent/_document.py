"""A network file that has been read but not yet understood."""

import json
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from hipwan_controller.intent._explain import explain
from hipwan_controller.intent._problems import IntentError, KeyPath, Problem
from hipwan_controller.intent._tree import Node, UnreadableError, Value, read_tree

_Model = TypeVar("_Model", bound=BaseModel)

_MAX_MIB = 4


class Document:
    """Mappings, lists and strings, each traceable to its line. `read_document` makes one."""

    def __init__(self, filename: str, text: str, root: Node) -> None:
        self.filename = filename
        self.text = text
        self._root = root

    @classmethod
    def unread(cls, filename: str, text: str) -> "Document":
        """A stored file whose intent is known, and which a later release may no longer be able to read."""
        return cls(filename, text, Node(1, None))

    def plain(self) -> Value:
        return self._root.plain()

    def validate(self, model: type[_Model]) -> _Model:
        """The whole file as a `model`."""
        return self._validated(self._root, (), model)

    def section(self, key: str, model: type[_Model]) -> _Model:
        """A top-level section as a `model`. One that is absent counts as empty."""
        return self._validated(self._root.child(key), (key,), model)

    def error(self, path: KeyPath, message: str) -> IntentError:
        """An error at the line that `path` leads to, or as near to it as the file goes."""
        return IntentError([self.problem(path, message)])

    def problem(self, path: KeyPath, message: str) -> Problem:
        """Like `error`, for gathering several into one `IntentError`."""
        return Problem(filename=self.filename, line=self.line_of(path), message=message, path=path)

    def line_of(self, path: KeyPath) -> int:
        """The line that `path` leads to, or as near to it as the file goes."""
        node = self._root
        for step in path:
            node = node.child(step) or node
        return node.line

    def to_json(self) -> str:
        """The same file as JSON: without its comments, and with every single value a string or null."""
        return json.dumps(self._root.plain(), indent=2) + "\n"

    def _validated(self, node: Node | None, prefix: KeyPath, model: type[_Model]) -> _Model:
        value = node.plain() if node else None
        try:
            return model.model_validate({} if value is None else value, extra="forbid")
        except ValidationError as error:
            raise IntentError(self.problem(*fault) for fault in explain(error, model, prefix)) from None


def read_document(data: bytes, filename: str) -> Document:
    """Read YAML or JSON. `filename` is only for the text of errors."""
    try:
        text = _decoded(data)
        root = read_tree(text)
        if root.value is None:
            raise UnreadableError(1, 'the file is empty; to remove every switch, write "switches: {}"')
        if not isinstance(root.value, dict):
            raise UnreadableError(root.line, 'expected keys such as "switches:" and "networks:"')
    except UnreadableError as error:
        raise IntentError([Problem(filename=filename, line=error.line, message=str(error))]) from None
    return Document(filename, text, root)


def read_value(data: bytes, filename: str) -> Value:
    """Read a part of a network file, in YAML or JSON, under the same rules and limits as a whole one."""
    try:
        value = read_tree(_decoded(data)).plain()
        if value is None:
            raise UnreadableError(1, 'there is no value; for one with nothing in it, write "{}" or "[]"')
    except UnreadableError as error:
        raise IntentError([Problem(filename=filename, line=error.line, message=str(error))]) from None
    return value


def _decoded(data: bytes) -> str:
    if len(data) > _MAX_MIB << 20:
        raise UnreadableError(1, f"the file is larger than {_MAX_MIB} MiB")
    # YAML tells UTF-8, -16 and -32 apart just as JSON does.
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        name = encoding.removesuffix("-sig").upper()
        raise UnreadableError(line, f"this line is not valid {name}; save the file as UTF-8") from error
