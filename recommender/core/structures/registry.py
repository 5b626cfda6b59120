"""A registry of named entries. It imports only the standard library."""

from collections.abc import Iterable, Iterator, Mapping


class Registry[Entry](Mapping[str, Entry]):
    """A mapping from name to entry, in registration order.

    `entry_kind` is the noun that error messages use for an entry, such as "recommender".

    >>> colors = Registry[int]("color")
    >>> colors.register("red", 0xFF0000)
    >>> list(colors), "blue" in colors
    (['red'], False)
    """

    def __init__(self, entry_kind: str) -> None:
        self._entry_kind = entry_kind
        self._entries: dict[str, Entry] = {}

    def register(self, name: str, entry: Entry) -> None:
        """Add `entry` after the existing ones. Raise ValueError if `name` is already registered."""
        if name in self._entries:
            raise ValueError(f"The {self._entry_kind} {name!r} is already registered.")
        self._entries[name] = entry

    def unregister(self, name: str) -> None:
        """Remove the entry `name`. Raise KeyError if it is not registered."""
        del self._entries[name]

    def validate_names(self, names: Iterable[str]) -> None:
        """Raise ValueError, which lists the registered names, if any of `names` is unknown."""
        if unknown_names := sorted(set(names).difference(self._entries)):
            raise ValueError(
                f"Unknown {self._entry_kind} {', '.join(unknown_names)}. "
                f"Choose from {', '.join(self._entries)}."
            )

    def __getitem__(self, name: str) -> Entry:
        return self._entries[name]

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
