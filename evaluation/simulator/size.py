"""The size parameters of a simulation, and their presets."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

DEFAULT_END = datetime(2026, 3, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Size:
    """Its repr is written to SIMULATED.md, so the field names are part of the output."""

    live_listings: int  # at all times
    users: int
    events: int  # a target, met to within a few percent
    days: int
    invented_terms: int  # maximum generated names and model numbers, in addition to the catalog's
    aisles: int | None = None  # kept in each department; None for all
    products: int | None = None  # kept in each aisle; None for all

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and value < 1:
                raise ValueError(f"{name} must be >= 1, got {value}")

    def scaled(self, factor: float, *, events_per_user: float = 1) -> Size:
        """Multiply the listings, users, events and generated terms by `factor`.

        The events are also multiplied by `events_per_user`.

        >>> THESIS.scaled(0.01).live_listings
        13500
        """
        return replace(
            self,
            live_listings=round(self.live_listings * factor),
            users=round(self.users * factor),
            events=round(self.events * factor * events_per_user),
            invented_terms=round(self.invented_terms * factor),
        )


TINY = Size(400, users=40, events=3_000, days=6, invented_terms=100, aisles=1, products=1)
DEMO = Size(4_000, users=600, events=80_000, days=42, invented_terms=2_000, aisles=2, products=3)
THESIS = Size(1_350_000, users=500_000, events=20_000_000, days=20, invented_terms=198_000)
SIZES = {"demo": DEMO, "thesis": THESIS}
