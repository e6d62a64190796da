"""The settings in a hip-vpls config.py, which is parsed and never run."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

# Early versions shipped with this section misspelt.
_SECTIONS = {"swtich": "switch"}


class ConfigError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class Setting:
    line: int
    text: str | None
    """None if the value is anything but a string literal."""


@dataclass(frozen=True)
class Config:
    settings: dict[str, Setting]
    """By names such as "switch.l2interface"."""
    code_lines: tuple[int, ...]
    """Where the file has statements that could have changed the settings."""


def read_config(text: str) -> Config:
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(text).body
    except SyntaxError as error:
        raise ConfigError(error.lineno or 1, f"this is not valid Python ({error.msg}); mend it") from None
    except (ValueError, RecursionError, MemoryError):
        raise ConfigError(1, "this cannot be read as Python; copy the file from the switch again") from None
    literals = {statement: found for statement in statements if (found := _dict_in(statement))}
    if not literals:
        raise ConfigError(1, 'there is no "config = {...}", and the file is never run; write the dict out')
    last, literal = literals.popitem()
    later = statements[statements.index(last) + 1 :]
    return Config(dict(_settings(literal)), tuple(statement.lineno for statement in later))


def _dict_in(statement: ast.stmt) -> ast.Dict | None:
    match statement:
        case (
            ast.Assign(targets=[ast.Name(id="config")], value=ast.Dict() as literal)
            | ast.AnnAssign(target=ast.Name(id="config"), value=ast.Dict() as literal)
            | ast.Expr(value=ast.Dict() as literal)
        ):
            return literal
    return None


def _settings(literal: ast.Dict) -> Iterator[tuple[str, Setting]]:
    for section, body in _items(literal).items():
        if isinstance(body, ast.Dict):
            for key, value in _items(body).items():
                yield f"{_SECTIONS.get(section, section)}.{key}", Setting(value.lineno, _string(value))
        else:
            yield section, Setting(body.lineno, _string(body))


def _items(literal: ast.Dict) -> dict[str, ast.expr]:
    items = {}
    for key, value in zip(literal.keys, literal.values, strict=True):
        if (name := _string(key)) is None:
            raise ConfigError(
                value.lineno, "this key is not a plain string, and the file is never run; write it out"
            )
        items[name] = value
    return items


def _string(node: ast.expr | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
