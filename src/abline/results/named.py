"""Named: a vector whose entries have names."""

from collections.abc import ItemsView, Iterable, KeysView, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from abline.results.document import Document
from abline.results.errors import suggestion
from abline.results.result import Result
from abline.results.table import Table, UnknownName


class Named(NDArrayOperatorsMixin, Result):
    """Numbers looked up by name or position.

    As in R, it iterates over its values, and arithmetic such as `np.exp(fit.coef)` keeps the names.
    """

    def __init__(self, names: Iterable[str], values: ArrayLike) -> None:
        self._names = tuple(names)
        self._values = np.array(values)

    def __getitem__(self, key: str | int | slice | Sequence[str]) -> Any:
        if isinstance(key, str):
            if key not in self._names:
                raise UnknownName(f"There is no entry {key!r}. {suggestion(key, self._names, 'names')}")
            return self._values[self._names.index(key)].item()
        if isinstance(key, int | Integral):
            return self._values[int(key)].item()
        names = self._names[key] if isinstance(key, slice) else key
        return Named(names, [self[name] for name in names])

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Any:
        return iter(self._values.tolist())

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __bool__(self) -> bool:
        return bool(self._values)

    def keys(self) -> KeysView[str]:
        return self.to_dict().keys()

    def items(self) -> ItemsView[str, Any]:
        return self.to_dict().items()

    def values(self) -> np.ndarray:
        return self._values.copy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._values, dtype=dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:  # type: ignore[override]
        if "out" in options:  # `v *= 2` rebinds v and leaves the fit's own numbers alone
            options["out"] = tuple(None if isinstance(item, Named) else item for item in options["out"])
        result = getattr(ufunc, method)(*(np.asarray(item) for item in inputs), **options)
        same_names = all(item._names == self._names for item in inputs if isinstance(item, Named))
        if same_names and ufunc.signature is None and np.shape(result) == self._values.shape:
            return Named(self._names, result)
        return result

    def document(self) -> Document:
        return Document("", [Table({"term": self._names, "value": self._values}, headers={"term": ""})])

    def to_dict(self) -> dict[str, Any]:
        return dict(zip(self._names, self._values.tolist(), strict=True))

    def to_pandas(self) -> Any:
        return self.main_table().to_pandas().set_index("term")["value"]
