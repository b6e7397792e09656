"""A list and a dict that lie on disk, for what is known of each image of a set of any size."""

import pickle
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from typing import Any, TypeVar, overload

from ..errors import SpdlError

Item = TypeVar("Item")
_ITEMS_AT_A_TIME = 256


class Spool(Sequence[Item]):
    """Items pickled into one of SQLite's temporary databases. Any thread may use it.

    The first 2 MB stay in memory. The rest goes to a file that no other process can open, and
    that vanishes however this one ends. Each reading gives a new copy of the item.
    """

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._lock, self._length = threading.Lock(), 0
        self._execute("PRAGMA journal_mode = OFF")
        self._execute("CREATE TABLE items (place INTEGER PRIMARY KEY, item BLOB)")
        self.extend(items)

    @staticmethod
    def in_order(placed: Iterable[tuple[int, Item]]) -> "Spool[Item]":
        """From pairs of an index and an item, which come in any order and leave no gap."""
        spool: Spool[Item] = Spool()
        for place, item in placed:
            spool._insert(place, item)
        return spool

    def _execute(self, statement: str, *values: Any) -> list[Any]:
        try:
            with self._lock:
                return self._database.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            raise SpdlError(
                f"Cannot use a temporary file: {error}. Free some space, or name a folder on "
                "another disk in the variable TMPDIR. Then run the same command again."
            ) from error

    def _insert(self, place: int, item: Item) -> None:
        stored = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        self._execute("INSERT INTO items VALUES (?, ?)", place, stored)
        self._length += 1

    def append(self, item: Item) -> None:
        self._insert(self._length, item)

    def extend(self, items: Iterable[Item]) -> None:
        for item in items:
            self.append(item)

    def _between(self, first: int, last: int) -> Iterator[Item]:
        query = "SELECT item FROM items WHERE place BETWEEN ? AND ? ORDER BY place"
        return (pickle.loads(stored) for (stored,) in self._execute(query, first, last))

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> Item: ...

    @overload
    def __getitem__(self, index: slice) -> "Spool[Item]": ...

    def __getitem__(self, index: int | slice) -> "Item | Spool[Item]":
        chosen = range(self._length)[index]
        if isinstance(chosen, range):
            return Spool(map(self.__getitem__, chosen))
        return next(self._between(chosen, chosen))

    def __iter__(self) -> Iterator[Item]:
        for first in range(0, self._length, _ITEMS_AT_A_TIME):
            yield from self._between(first, first + _ITEMS_AT_A_TIME - 1)

    def __reduce__(self) -> tuple[Any, ...]:
        """Ranks send each other spools."""
        return Spool, (), None, iter(self)


class SpooledDict(MutableMapping[int, Item]):
    """For items that only some images have, by their index. Only the keys stay in memory."""

    def __init__(self, pairs: Iterable[tuple[int, Item]] = ()) -> None:
        self._items: Spool[Item] = Spool()
        self._places: dict[int, int] = {}
        self.update(pairs)

    def __setitem__(self, key: int, item: Item) -> None:
        self._places[key] = len(self._items)
        self._items.append(item)

    def __getitem__(self, key: int) -> Item:
        return self._items[self._places[key]]

    def __delitem__(self, key: int) -> None:
        del self._places[key]

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[int]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
