"""Upgrades of a model file's JSON tree, from each format version to the next."""

from collections.abc import Callable
from typing import Any

FORMAT_VERSION = 2


def _make_node(tag: str, **parameters: Any) -> dict[str, Any]:
    return {"class": tag, "parameters": parameters, "fitted": {}}


def _migrate_version_1(node: dict[str, Any]) -> None:
    parameters = node["parameters"]
    match node["class"]:
        case "Backbone" if node["fitted"]:
            node["fitted"]["checkpoint"] = None  # unverified weights, and ImageNet's statistics
        case "ReIdentifier":
            parameters["n_components"] = "auto"
        case "Calibration":
            parameters["camera_names"] = None
        case "FusedKFDA":
            parameters |= {"embeddings": None, "n_components": "auto"}
        case "RowMap":  # it also centred cameras, which is now a step of its own
            names, offsets = parameters.pop("camera_names"), parameters.pop("camera_offsets")
            centring = _make_node("CameraCentring", camera_names=names, offsets=offsets)
            node.update(_make_node("ChainedEmbedder", steps=[dict(node), centring]))


# MIGRATIONS[n] edits one instance node of version n in place, and makes it one of version n + 1.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], None]] = {1: _migrate_version_1}


def migrate_tree(tree: Any, version: int) -> None:
    """Upgrade `tree` in place from `version` to `FORMAT_VERSION`."""
    for source_version in range(version, FORMAT_VERSION):
        _visit_instances(tree, MIGRATIONS[source_version])


def _visit_instances(node: Any, visit: Callable[[dict[str, Any]], None]) -> None:
    """Call `visit` on every instance node under `node`, children first."""
    if isinstance(node, list | dict):
        for child in node.values() if isinstance(node, dict) else node:
            _visit_instances(child, visit)
    if isinstance(node, dict) and node.keys() == {"class", "parameters", "fitted"}:
        visit(node)
