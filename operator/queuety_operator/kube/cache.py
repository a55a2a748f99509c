"""The operator's picture of the cluster. Watch events keep it current; fresh lists correct it."""

from collections.abc import Callable, Iterator
from typing import Any, Generic

from queuety_operator.kube.api import DEPLOYMENTS, PODS, WORKERS, Api, Kind, T
from queuety_operator.model.meta import Key


class Shelf(Generic[T]):
    """The objects of one kind, grouped by the QueuetyWorker that they belong to."""

    def __init__(self, kind: Kind[T], changed: Callable[[Key], None]) -> None:
        self.kind = kind
        self._changed = changed
        # By UID, because the events of an object and of its namesake can arrive in any order.
        self._groups: dict[Key, dict[str, T]] = {}
        self._newer_than_list: set[str] | None = None

    def __iter__(self) -> Iterator[Key]:
        return iter(self._groups)

    def all(self, key: Key) -> list[T]:
        return list(self._groups.get(key, {}).values())

    def one(self, key: Key) -> T | None:
        return next(reversed(self.all(key)), None)

    def put(self, item: T) -> None:
        self._note(item)
        group = self._groups.setdefault(item.key, {})
        if group.get(item.metadata.uid) != item:
            group[item.metadata.uid] = item
            self._changed(item.key)

    def drop(self, item: T) -> None:
        self._note(item)
        group = self._groups.get(item.key, {})
        if group.pop(item.metadata.uid, None):
            if not group:
                del self._groups[item.key]
            self._changed(item.key)

    def correct(self, key: Key, item: T | None) -> None:
        """Takes in what a fresh read of that name found."""
        for old in self.all(key):
            if item is None or old.metadata.uid != item.metadata.uid:
                self.drop(old)
        if item:
            self.put(item)

    async def relist(self, api: Api, namespace: str | None) -> None:
        """A watch that reconnects never reports what was deleted meanwhile. A list does."""
        newer = self._newer_than_list = set()
        try:
            items = await api.list(self.kind, namespace)
        finally:
            self._newer_than_list = None
        listed = {(item.key, item.metadata.uid) for item in items}
        for key in [key for key in self if namespace in (None, key.namespace)]:
            for old in self.all(key):
                if (key, old.metadata.uid) not in listed and old.metadata.uid not in newer:
                    self.drop(old)
        for item in items:
            if item.metadata.uid not in newer:
                self.put(item)

    def _note(self, item: T) -> None:
        if self._newer_than_list is not None:
            self._newer_than_list.add(item.metadata.uid)


class Cache:
    def __init__(self) -> None:
        self.listeners: list[Callable[[Key], None]] = []
        self.pods = Shelf(PODS, self._changed)
        self.deployments = Shelf(DEPLOYMENTS, self._changed)
        self.workers = Shelf(WORKERS, self._changed)
        # Workers come last, so that none is acted on before what belongs to it is known.
        self.shelves: tuple[Shelf[Any], ...] = (self.pods, self.deployments, self.workers)

    def _changed(self, key: Key) -> None:
        for listener in self.listeners:
            listener(key)
