"""Conversion between a model and its stored form: a JSON tree that refers to arrays by name.

A node is a JSON scalar, a list, a one-key object such as {"tuple": [...]}, or an instance of a type
in the schema: {"class": tag, "parameters": {...}, "fitted": {...}}.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from reidkit._utils.chunking import iter_row_chunks
from reidkit.storage.schema import TYPES_BY_CLASS, TYPES_BY_TAG, StoredType


class UnsupportedTypeError(Exception):
    """A node's tag is not in the schema. The argument is the tag."""


class ModelEncoder:
    """Encodes values as nodes, and collects their arrays in `arrays`."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._names_by_id: dict[int, str] = {}

    def encode(self, value: Any) -> Any:
        match value:
            case np.generic():
                return value.item()
            case None | bool() | int() | float() | str():
                return value
            case os.PathLike():
                return os.fspath(value)
            case list():
                return [self.encode(item) for item in value]
            case tuple():
                return {"tuple": self.encode(list(value))}
            case slice():
                return {"slice": self.encode([value.start, value.stop, value.step])}
            case range():
                return {"range": [value.start, value.stop, value.step]}
            case dict():
                return {"dict": {key: self.encode(item) for key, item in value.items()}}
            case np.random.RandomState():
                return None  # fitting has advanced it, so it no longer reproduces the model
            case np.ndarray() if value.dtype.hasobject:
                return {"objects": self.encode(value.tolist())}
            case np.ndarray():
                return {"array": self._encode_array(value)}
        if type(value) in TYPES_BY_CLASS:
            return self._encode_instance(value, TYPES_BY_CLASS[type(value)])
        if callable(value):
            raise ValueError(
                "a callable can't be saved, since a model file contains no code; "
                "to save a Network, export its model to an .onnx or .xml file"
            )
        raise ValueError(
            f"a {type(value).__name__} can't be saved; only reidkit's own estimators can"
        )

    def _encode_array(self, array: np.ndarray) -> str:
        # A network's weights are shared between a descriptor and its template.
        name = self._names_by_id.setdefault(id(array), str(len(self.arrays)))
        self.arrays[name] = array
        return name

    def _encode_instance(self, instance: Any, stored_type: StoredType) -> Any:
        fitted_names = stored_type.fitted + stored_type.optional
        return {
            "class": stored_type.tag,
            "parameters": self._encode_fields(instance, stored_type, stored_type.parameters),
            "fitted": self._encode_fields(instance, stored_type, fitted_names),
        }

    def _encode_fields(
        self, instance: Any, stored_type: StoredType, names: Iterable[str]
    ) -> dict[str, Any]:
        attributes = vars(instance)
        return {
            name: self.encode(attributes[python_name])
            for name in names
            if (python_name := stored_type.get_python_name(name)) in attributes
        }


class _FingerprintEncoder(ModelEncoder):
    """Encodes only what determines embeddings, with each array replaced by its digest."""

    def _encode_array(self, array: np.ndarray) -> str:
        digest = hashlib.sha256(repr((array.dtype.str, array.shape)).encode())
        array = np.atleast_1d(array)
        for rows in iter_row_chunks(array):
            digest.update(np.ascontiguousarray(array[rows]).data)
        return digest.hexdigest()

    def _encode_instance(self, instance: Any, stored_type: StoredType) -> Any:
        names = stored_type.fingerprinted or stored_type.parameters + stored_type.fitted
        fields = self._encode_fields(instance, stored_type, names)
        # Omitting None keeps the fingerprint of a model that was migrated with None in a new field.
        return [stored_type.tag, {name: node for name, node in fields.items() if node is not None}]


def compute_fingerprint(model: Any) -> str:
    """Return a SHA-256 digest of what determines the embeddings and distances of a fitted model.

    It does not depend on `n_jobs`, on calibration, or on parameters that only guide `fit`.
    """
    node = _FingerprintEncoder().encode(model)
    return hashlib.sha256(json.dumps(node, sort_keys=True).encode()).hexdigest()


def decode_node(node: Any, arrays: dict[str, np.ndarray], *, is_template: bool = False) -> Any:
    """Build the value that `node` encodes. Unless `is_template`, estimators must be fitted."""

    def decode_child(child: Any) -> Any:
        return decode_node(child, arrays, is_template=is_template)

    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return [decode_child(item) for item in node]
        case {"tuple": items}:
            return tuple(decode_child(items))
        case {"slice": bounds}:
            return slice(*bounds)
        case {"range": bounds}:
            return range(*bounds)
        case {"dict": dict(mapping)}:
            return {key: decode_child(item) for key, item in mapping.items()}
        case {"objects": items}:
            return np.array(decode_child(items), object)
        case {"array": name}:
            return arrays[name]
        case {"class": tag, "parameters": dict(parameters), "fitted": dict(fitted)}:
            if tag not in TYPES_BY_TAG:
                raise UnsupportedTypeError(tag)
            return _decode_instance(TYPES_BY_TAG[tag], parameters | fitted, arrays, is_template)
    raise ValueError(f"unknown kind of node, with the keys {list(node)}")


def _decode_instance(
    stored_type: StoredType, nodes: dict[str, Any], arrays: dict[str, np.ndarray], is_template: bool
) -> Any:
    required_names = stored_type.parameters + (() if is_template else stored_type.fitted)
    if missing_names := [name for name in required_names if name not in nodes]:
        raise ValueError(f"its {stored_type.tag} lacks the field {missing_names[0]!r}")

    def decode_fields(names: Iterable[str]) -> dict[str, Any]:
        return {
            stored_type.get_python_name(name): decode_node(
                nodes[name], arrays, is_template=is_template or name in stored_type.templates
            )
            for name in names
            if name in nodes
        }

    instance = stored_type.cls(**decode_fields(stored_type.parameters))
    vars(instance).update(decode_fields(stored_type.fitted + stored_type.optional))
    return instance
