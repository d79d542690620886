"""Finding labels that differ only by case or padding."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from abline.data.columns import Chunk, Labels, in_order
from abline.data.source import Source
from abline.formula.syntax import Chain, Literal, Name, Node

INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff"))


def spelt_alike(levels: Sequence[str]) -> list[list[str]]:
    keys = list(map(_key, levels))
    if len(set(keys)) == len(keys):
        return []
    groups = defaultdict(list)
    for key, level in zip(keys, levels, strict=True):
        groups[key].append(level)
    return [group for group in groups.values() if len(group) > 1]


def missed_spellings(nodes: Iterable[Node], source: Source, head: Chunk) -> dict[str, tuple[str, ...]]:
    """By column, the labels like those it is compared with, if sex == "male" and the like miss any."""
    missed = {}
    for name, texts in _comparisons(nodes).items():
        if isinstance(head.columns.get(name), Labels):
            like = partial(_like, name, set(map(_key, texts)))
            found = {level for part in source.map(like, [name]) for level in part}
            if found - texts:
                missed[name] = in_order(list(found), "text")
    return missed


def _comparisons(nodes: Iterable[Node]) -> dict[str, set[str]]:
    texts = defaultdict(set)
    for node in (part for whole in nodes if not isinstance(whole, Name) for part in whole.walk()):
        if isinstance(node, Chain) and node.operators in (("==",), ("!=",), ("%in%",)):
            for column, other in (node.operands, node.operands[::-1]):
                for part in other.walk() if isinstance(column, Name) else ():
                    if isinstance(part, Literal) and isinstance(part.value, str):
                        texts[column.names[0]].add(part.value)
    return texts


def _like(name: str, keys: set[str], chunk: Chunk) -> set[str]:
    labels = chunk.columns[name].as_labels()
    used = (labels.levels[code] for code in np.flatnonzero(labels.counts()).tolist())
    return {level for level in used if _key(level) in keys}


def _key(level: str) -> str:
    plain = level if level.isascii() else unicodedata.normalize("NFC", level).translate(INVISIBLE)
    return " ".join(plain.casefold().split())
