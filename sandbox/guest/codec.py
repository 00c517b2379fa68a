"""Turns the values of one call, and of its reply, into JSON and back.

A scalar stands for itself and `[n]` for node n. A call and its reply share one numbering, so
shared and cyclic structures keep their shape, `f(x) is x` holds, and changes that the callee
made to its arguments are copied back.
"""

from __future__ import annotations

from _operator import is_

from mulligan.sandbox.guest import values
from mulligan.sandbox.guest.values import FROZEN, MUTABLE, SCALARS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from mulligan.sandbox.guest.proxies import Registry

_SMALL = 1 << 1024  # larger integers go as hex, since decimal text takes quadratic time


class Codec:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._objects: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}
        self._next_number = 0
        self._nodes: dict[int, list[Any]] = {}
        self._as_received: list[tuple[int, str, list[Any]]] = []

    def pack(self, value: Any, by_reference: bool = False) -> list[Any]:
        self._nodes = {}
        for number, name, before in self._as_received:
            after = MUTABLE[name][0](self._objects[number])
            if len(after) != len(before) or not all(map(is_, after, before)):
                self._nodes[number] = [name, self._encode_all(after)]
        root = self._encode(value, by_reference)
        return [root, list(self._nodes.items())]

    def unpack(self, packed: list[Any]) -> Any:
        root, nodes = packed
        self._nodes = dict(nodes)
        self._next_number = max(self._next_number, max(self._nodes, default=-1) + 1)
        for number in [number for number in self._nodes if number in self._objects]:
            container = self._objects[number]
            name = values.name_of(type(container))
            if name in MUTABLE:
                values.refill(name, container, self._decode_all(self._nodes[number][1]))
        return self._decode(root)

    def _remember(self, number: int, value: Any) -> None:
        self._objects[number] = value
        self._numbers[id(value)] = number

    def _encode_all(self, items: list[Any]) -> list[Any]:
        if SCALARS.issuperset(map(type, items)):
            return items
        return [self._encode(item) for item in items]

    def _encode(self, value: Any, by_reference: bool = False) -> Any:
        kind = type(value)
        if kind in SCALARS and (kind is not int or -_SMALL < value < _SMALL):
            return value
        number = self._numbers.get(id(value))
        if number is None:
            number, self._next_number = self._next_number, self._next_number + 1
            self._remember(number, value)
            name = values.name_of(kind)
            if name in FROZEN:
                parts = FROZEN[name][0](value)
            elif name in MUTABLE and not (by_reference and values.plain_base(kind)):
                parts = MUTABLE[name][0](value)
            else:
                name, parts = self._registry.describe(value)
            self._nodes[number] = [name, self._encode_all(parts)]
        return [number]

    def _decode_all(self, parts: list[Any]) -> list[Any]:
        if SCALARS.issuperset(map(type, parts)):
            return parts
        return [self._decode(part) for part in parts]

    def _decode(self, part: Any) -> Any:
        if type(part) in SCALARS:
            return part
        (number,) = part
        if number not in self._objects:
            name, parts = self._nodes[number]
            if name in MUTABLE:
                take_apart, make, fill = MUTABLE[name]
                container = make(parts)
                self._remember(number, container)
                fill(container, self._decode_all(parts))
                self._as_received.append((number, name, take_apart(container)))
            else:
                items = self._decode_all(parts)
                if number not in self._objects:  # a cycle may have built it meanwhile
                    frozen = FROZEN.get(name)
                    built = frozen[1](items) if frozen else self._registry.build(name, items)
                    self._remember(number, built)
        return self._objects[number]
