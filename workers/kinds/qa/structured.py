"""Answers that are JSON: their equality, and a schema's opinion of them."""

import ast
import json
import re
from typing import Any, NoReturn

from mulligan.workers.kinds.code import syntax

_LONGEST_FAULT = 300
_LONGEST_LITERAL = 20_000


def parsed(text: str) -> Any:
    """Raises ValueError. A text that does not open as JSON does is taken for a string."""
    try:
        return json.loads(_without_prose(text), parse_constant=_refuse)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    except ValueError:
        if text.startswith(("{", "[")):
            raise
        return text


def from_python(text: str) -> str:
    """As JSON, if it is a list or a dictionary as Python writes them; else as it is."""
    if len(text) > _LONGEST_LITERAL or not text.startswith(("{", "[")) or is_container(text):
        return text
    try:
        match syntax.parse(text.removesuffix(".")).body:
            case [ast.Expr(ast.List() | ast.Dict() as value)]:
                return json.dumps(ast.literal_eval(value))
    except (SyntaxError, ValueError, TypeError, RecursionError):
        pass
    return text


def is_container(text: str) -> bool:
    """Whether all of it is a JSON object or array."""
    try:
        return text.startswith(("{", "[")) and json.loads(text) is not None
    except (ValueError, RecursionError):
        return False


def same(answer: str, gold: str, null_is_absent: bool = False) -> bool:
    try:
        ours, theirs = (_comparable(parsed(each), null_is_absent) for each in (answer, gold))
        return bool(ours == theirs)
    except (ValueError, RecursionError):
        return False


def check_schema(schema: dict[str, Any]) -> None:
    """Raises ValueError."""
    import jsonschema
    import referencing.exceptions
    import referencing.jsonschema

    def follow(resource: Any, resolver: Any) -> None:
        resolver = resolver.in_subresource(resource)
        for name in ("$ref", "$dynamicRef"):
            if isinstance(resource.contents, dict) and name in resource.contents:
                resolver.lookup(resource.contents[name])
        for each in resource.subresources():
            follow(each, resolver)

    try:
        _validator(schema).check_schema(schema)
        root = referencing.Resource.from_contents(schema, referencing.jsonschema.DRAFT202012)
        follow(root, referencing.Registry().resolver_with_root(root))
    except jsonschema.SchemaError as error:
        raise ValueError(f"at {error.json_path}: {error.message[:_LONGEST_FAULT]}") from error
    except referencing.exceptions.Unresolvable as error:
        raise ValueError(
            f"the reference {error.ref!r} leads to nothing within it, and none is ever fetched"
        ) from error


def fault(answer: str, schema: dict[str, Any] | None) -> str | None:
    """Why the answer is not JSON that fits the schema, if it is not."""
    try:
        value = parsed(answer)
        if schema is None:
            return None
        from jsonschema.exceptions import best_match

        error = best_match(_validator(schema).iter_errors(value))
    except ValueError as broken:
        return f"it is not valid JSON: {broken}"
    except RecursionError:
        return "it is nested too deeply, or the schema refers to itself without end"
    if error is None:
        return None
    message, half = error.message, _LONGEST_FAULT // 2
    if len(message) > _LONGEST_FAULT:
        message = f"{message[:half]} ... {message[-half:]}"
    return f"at {error.json_path[:_LONGEST_FAULT]}: {message}"


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: without_nulls(each) for name, each in value.items() if each is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def _validator(schema: dict[str, Any]) -> Any:
    import jsonschema
    import referencing

    named = schema if isinstance(schema.get("$schema"), str) else {}
    dialect = jsonschema.validators.validator_for(named, jsonschema.Draft202012Validator)
    # The default registry would fetch a `$ref` from the network.
    return dialect(schema, registry=referencing.Registry())


def _without_prose(text: str) -> str:
    """The one object or array that it holds, if only words stand around that."""
    starts = [at for at in map(text.find, "{[") if at >= 0]
    if not starts or '"' in text[: min(starts)]:
        return text.removesuffix(".")
    inside = text[min(starts) : max(map(text.rfind, "}]")) + 1]
    return text if not inside or re.search(r"\b(?:not|or)\b", text.replace(inside, " ")) else inside


def _comparable(value: Any, null_is_absent: bool) -> Any:
    """Python holds true equal to 1."""
    if isinstance(value, dict):
        return {
            name: _comparable(each, null_is_absent)
            for name, each in value.items()
            if each is not None or not null_is_absent
        }
    if isinstance(value, list):
        return [_comparable(each, null_is_absent) for each in value]
    return (value,) if isinstance(value, bool) else value


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")
