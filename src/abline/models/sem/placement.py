"""Where each variable stands in a path diagram, in inches, with y growing downwards.

Paths run from left to right, and the indicators stand in a column at the right. A latent variable has
the rows of its indicators to itself, so its loadings cross no other variable.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from abline.models.sem.structure import Structure

ROW, BAND_GAP, NODE_ROWS = 0.46, 0.2, 1.9
COLUMN_GAP, FAN = 1.0, 1.5


def place(structure: Structure, width: float) -> dict[str, np.ndarray]:
    """The centre of each variable. `width` is that of the widest."""
    paths = [
        (r.left, r.right) if r.operator == "=~" else (r.right, r.left)
        for r in structure.rows
        if r.operator in ("=~", "~")
    ]
    owned = _owned(structure, {cause for cause, _ in paths})
    measures = {name for names in owned.values() for name in names}
    nodes = [name for name in (*structure.latent, *structure.observed) if name not in measures]
    links = [(a, b) for a, b in paths if b not in measures]
    layers = _layers(nodes, links)
    first = min((layers[name] for name in owned), default=len(nodes))
    y, bottom = {}, 0.0
    for name in sorted((name for name in nodes if layers[name] >= first), key=layers.__getitem__):
        own = owned.get(name, [])
        height = ROW * max(len(own), NODE_ROWS)
        y[name] = bottom + height / 2
        y |= {part: y[name] + ROW * (k - (len(own) - 1) / 2) for k, part in enumerate(own)}
        bottom += height + BAND_GAP
    for layer in sorted({k for k in layers.values() if k < first}, reverse=True):
        y |= _spread([name for name in nodes if layers[name] == layer], paths, y, layers)
    step, last = width + COLUMN_GAP, max(layers.values())
    x = {name: step * layers[name] for name in nodes} | dict.fromkeys(measures, step * last + width + FAN)
    return {name: np.array([x[name], y[name]]) for name in structure.variables}


def _owned(structure: Structure, causes: set[str]) -> dict[str, list[str]]:
    """Each indicator that causes nothing, under the smallest factor that it measures."""
    parts = {latent: structure.indicators(latent) for latent in structure.latent}
    owner = {
        name: latent for latent in sorted(parts, key=lambda k: len(parts[k]))[::-1] for name in parts[latent]
    }
    owned = {k: [name for name in parts[k] if owner[name] == k and name not in causes] for k in parts}
    return {latent: names for latent, names in owned.items() if names}


def _layers(nodes: Sequence[str], links: Sequence[tuple[str, str]]) -> dict[str, int]:
    """The longest path to each node. A loop is entered where the fewest of its causes are still unplaced."""
    causes: dict[str, list[str]] = {name: [a for a, b in links if b == name and a in nodes] for name in nodes}
    layers: dict[str, int] = {}
    while len(layers) < len(nodes):
        name = min(
            (n for n in nodes if n not in layers), key=lambda n: sum(a not in layers for a in causes[n])
        )
        layers[name] = 1 + max((layers[a] for a in causes[name] if a in layers), default=-1)
    return layers


def _spread(
    names: Sequence[str], paths: Sequence[tuple[str, str]], y: Mapping[str, float], layers: Mapping[str, int]
) -> dict[str, float]:
    """One layer, level with what it points to. A lone mediator rises, to let the direct path pass."""
    wanted = {name: np.mean([y[b] for a, b in paths if a == name and b in y] or [0.0]) for name in names}
    layer, gap = layers[names[0]], ROW * NODE_ROWS * 1.2
    bypassed = any(layers.get(a, layer) < layer < layers.get(b, layer) for a, b in paths)
    places = gap * (np.arange(len(names)) - (len(names) - 1) / 2) + np.mean(list(wanted.values()))
    if bypassed:
        places += (
            gap * np.where(np.arange(len(names)) < len(names) / 2, -1, 1) * (1 if len(names) % 2 else 0.5)
        )
    return dict(zip(sorted(names, key=wanted.__getitem__), places.tolist(), strict=True))
