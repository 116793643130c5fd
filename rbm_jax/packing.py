"""Turns a tree of dicts, lists, tuples, arrays and scalars into JSON and one buffer, and back. It runs no code."""

import json
from typing import Any

import numpy as np


def pack(tree: Any) -> tuple[str, np.ndarray]:
    buffer = bytearray(1)  # Orbax refuses an empty array.

    def stow(node: Any) -> Any:
        if isinstance(node, str | int | float | None):
            return node
        if isinstance(node, list):
            return list(map(stow, node))
        if isinstance(node, tuple):
            return {"__tuple__": list(map(stow, node))}
        if isinstance(node, dict):
            if all(isinstance(key, str) for key in node):
                return {key: stow(value) for key, value in node.items()}
            return {"__items__": [[stow(key), stow(value)] for key, value in node.items()]}
        array, start = np.asarray(node), len(buffer)
        if array.dtype.hasobject:
            raise TypeError(f"{type(node).__name__} is not an array, a scalar, a dict, a list or a tuple.")
        buffer.extend(array.astype(array.dtype.newbyteorder("="), copy=False).tobytes())
        kind = "__scalar__" if isinstance(node, np.generic) else "__array__"
        return {kind: [array.dtype.name, array.shape, start, len(buffer)]}

    return json.dumps(stow(tree)), np.frombuffer(buffer, np.uint8)


def unpack(text: str, buffer: np.ndarray) -> Any:
    def fetch(node: dict[str, Any]) -> Any:
        if "__tuple__" in node:
            return tuple(node["__tuple__"])
        if "__items__" in node:
            return dict(node["__items__"])
        if place := node.get("__array__") or node.get("__scalar__"):
            dtype, shape, start, stop = place
            array = buffer[start:stop].copy().view(dtype).reshape(shape)
            return array if "__array__" in node else array[()]
        return node

    return json.loads(text, object_hook=fetch)
