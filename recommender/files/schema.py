"""The schemas of the input tables: their fields, types and limits."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from recommender.core.data.dataset import EventType, ListingFormat

type ValueMap = Mapping[str, Mapping[str, str]]  # field -> source value -> value


class FieldType(Enum):
    ID = auto()
    TEXT = auto()
    HTML = auto()  # text that may have markup, held as plain text
    EMBEDDING = auto()  # a list of numbers, held as JSON text
    TIME = auto()
    NUMBER = auto()
    CHOICE = auto()
    PAIRS = auto()  # name -> a value or a list of values, held as JSON text with sorted names


@dataclass(frozen=True)
class FieldSpec:
    type: FieldType
    max_length: int = 200  # in characters
    min_value: float = 0.0
    max_value: float = 1e15
    choices: tuple[str, ...] = ()
    must_be_past: bool = False


@dataclass(frozen=True)
class TableSchema:
    name: str
    fields: Mapping[str, FieldSpec]
    required_fields: tuple[str, ...]
    is_clearable: bool = False  # rows update what is stored, so a JSON null means "clear this"
    # Columns that are read to derive or check `fields`, and are not stored.
    auxiliary_fields: tuple[str, ...] = ()

    @property
    def input_fields(self) -> dict[str, FieldSpec]:
        return {**self.fields, **dict.fromkeys(self.auxiliary_fields, TEXT)}

    def __reduce__(self) -> str:
        """Pickle by global name, because schemas are compared by identity."""
        return self.name.upper()


# A column that lists the fields to clear: the equivalent of JSON null in other formats.
CLEAR = "clear"
# A column that dates a row without updated_at. It defaults to the file's modification time.
EXPORTED_AT = "exported_at"
# A column that names the currency of a row's prices.
CURRENCY = "currency"
EVENT_TYPES = tuple(member.name.lower() for member in EventType)
FORMATS = tuple(member.name.lower() for member in ListingFormat if member)
MAX_DESCRIPTION_LENGTH = 10_000  # characters of plain text; the rest is dropped
MIN_EMBEDDING_DIMENSION = 2
MAX_EMBEDDING_DIMENSION = 1024
COORDINATE_FIELDS = ("latitude", "longitude")
RATING_SCALES = (1, 5, 10, 100)
# The columns of a Google Merchant feed that `merchant_feed` converts.
FEED_ATTRIBUTES = ("brand", "color", "size", "material", "pattern", "gender", "age_group")
FEED_FIELDS = (*FEED_ATTRIBUTES, "availability", "sale_price", "sale_price_effective_date")

ID = FieldSpec(FieldType.ID)
TIME = FieldSpec(FieldType.TIME)
PAST_TIME = FieldSpec(FieldType.TIME, must_be_past=True)
NUMBER = FieldSpec(FieldType.NUMBER)
TEXT = FieldSpec(FieldType.TEXT, max_length=1000)
URL = FieldSpec(FieldType.TEXT, max_length=4000)
PAIRS = FieldSpec(FieldType.PAIRS, max_length=20_000)

CATEGORIES = TableSchema(
    "categories",
    {"category_id": ID, "parent_id": ID, "name": TEXT, CLEAR: TEXT},
    required_fields=("category_id", "name"),
    is_clearable=True,
)
ITEMS = TableSchema(
    "items",
    {
        "item_id": ID,
        "title": TEXT,
        "description": FieldSpec(FieldType.HTML, max_length=MAX_DESCRIPTION_LENGTH),
        "category_id": ID,
        "listed_at": TIME,
        "ends_at": TIME,
        "closed_at": TIME,
        "price": NUMBER,
        "start_price": NUMBER,
        "quantity": NUMBER,
        "seller_id": ID,
        "format": FieldSpec(FieldType.CHOICE, choices=FORMATS),
        "buy_now_price": NUMBER,
        "sold_price": NUMBER,
        "condition": TEXT,
        "location": TEXT,
        "latitude": FieldSpec(FieldType.NUMBER, min_value=-90.0, max_value=90.0),
        "longitude": FieldSpec(FieldType.NUMBER, min_value=-180.0, max_value=180.0),
        "seller_rating": FieldSpec(FieldType.NUMBER, max_value=1.0),
        "attributes": PAIRS,
        "url": URL,
        "image_url": URL,
        "embedding": FieldSpec(FieldType.EMBEDDING, max_length=200_000),
        "promoted_until": TIME,
        "updated_at": PAST_TIME,
        "valid_from": PAST_TIME,
        EXPORTED_AT: PAST_TIME,
        CLEAR: TEXT,
    },
    required_fields=("item_id",),
    auxiliary_fields=(CURRENCY,),
    is_clearable=True,
)
EVENTS = TableSchema(
    "events",
    {
        "user_id": ID,
        "timestamp": PAST_TIME,
        "type": FieldSpec(FieldType.CHOICE, choices=EVENT_TYPES),
        "session_id": ID,
        "item_id": ID,
        "category_id": ID,
        "query": TEXT,
        "filters": PAIRS,
        "amount": NUMBER,
        "event_id": ID,
        "request_id": ID,
        "words": TEXT,  # the thesis's Table 6: the listing's title, or else the query
    },
    required_fields=("user_id", "timestamp"),
    auxiliary_fields=(CURRENCY,),
)
JUDGMENTS = TableSchema(
    "judgments",
    {"query": TEXT, "item_id": ID, "grade": FieldSpec(FieldType.NUMBER, min_value=-1e15)},
    required_fields=("query", "item_id", "grade"),
)
SCHEMAS = (CATEGORIES, ITEMS, EVENTS, JUDGMENTS)
DATA_FIELDS = {name: spec for schema in SCHEMAS for name, spec in schema.input_fields.items()}
# The input of `recommend_batch`, which is never imported.
USERS = TableSchema("users", {"user_id": ID}, required_fields=("user_id",))

# A rejects file holds rows of every table, between these columns.
CAUSE_COLUMNS = ("rejected_file", "rejected_line", "rejected_field", "rejected_because")
TEXT_COLUMN = "rejected_text"  # a line that could not be split into cells
CHECKSUM_COLUMN = "rejected_checksum"  # of that line, to detect whether it was edited
OPTIONS_COLUMN = "rejected_options"  # a Dialect, as JSON
REJECTS = TableSchema(
    "rejects",
    dict.fromkeys(CAUSE_COLUMNS, FieldSpec(FieldType.TEXT))
    | DATA_FIELDS
    | dict.fromkeys((TEXT_COLUMN, CHECKSUM_COLUMN, OPTIONS_COLUMN), FieldSpec(FieldType.TEXT)),
    required_fields=(OPTIONS_COLUMN,),
)

EVENT_FIELDS = tuple(name for name in EVENTS.fields if name != "words")
LISTING_FIELDS = tuple(name for name in ITEMS.fields if name not in {CLEAR, EXPORTED_AT})
LARGE_FIELDS = ("description", "embedding")  # stored once for each value: `merging.large_values`
UNREVISED_FIELDS = ("buy_now_price", "url", "image_url")
REVISION_FIELDS = tuple(name for name in LISTING_FIELDS if name not in UNREVISED_FIELDS)
LISTING_TIMES = tuple(name for name in LISTING_FIELDS if ITEMS.fields[name].type is FieldType.TIME)
