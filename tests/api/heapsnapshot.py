"""Reads a .heapsnapshot file by the description in its own header."""

import json
from pathlib import Path
from types import SimpleNamespace


def records(document, what):
    meta = document["snapshot"]["meta"]
    fields, types = meta[f"{what}_fields"], meta[f"{what}_types"]
    values = document[f"{what}s"]
    assert len(values) == len(fields) * document["snapshot"][f"{what}_count"]
    for start in range(0, len(values), len(fields)):
        record = SimpleNamespace()
        for field, kind, value in zip(fields, types, values[start:start + len(fields)]):
            assert isinstance(value, int) and value >= 0
            if isinstance(kind, list):
                value = kind[value]
            elif kind == "string" or (kind == "string_or_number"
                                      and record.type not in ("element", "hidden")):
                value = document["strings"][value]
            elif kind == "node":
                value, rest = divmod(value, len(meta["node_fields"]))
                assert rest == 0
            setattr(record, field, value)
        yield record


def read(path):
    """The nodes, root first. Each has `edges`, from (type, name or index) to a node."""
    document = json.loads(Path(path).read_text(encoding="utf-8"))
    nodes, edges = list(records(document, "node")), records(document, "edge")
    for node in nodes:
        own = [next(edges) for _ in range(node.edge_count)]
        node.edges = {(edge.type, edge.name_or_index): nodes[edge.to_node] for edge in own}
        node.holds = [nodes[edge.to_node] for edge in own if edge.type != "weak"]
    assert next(edges, None) is None
    assert len({node.id for node in nodes}) == len(nodes)

    seen, pending = set(), [nodes[0]]
    while pending:
        node = pending.pop()
        if node.id not in seen:
            seen.add(node.id)
            pending += node.holds
    assert len(seen) == len(nodes), "a node cannot be reached from the root"
    return nodes
