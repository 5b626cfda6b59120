"""Files as databases, analytics tools and product feeds export them."""

import bz2
import codecs
import gzip
import json
import lzma
from compression import zstd
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from recommender.core.data.dataset import EventType, ListingFormat
from recommender.core.structures.hashing import NO_KEY, hash_id
from recommender.files.errors import DataError
from recommender.files.folder import read_log
from recommender.files.parsing.raw_batch import (
    MAX_IGNORED_FIELDS,
    MAX_NAME_LENGTH,
    convert_json_objects,
)
from recommender.files.parsing.value_map import parse_value_map
from recommender.files.parsing.values import MICROSECONDS_PER_SECOND, ValueParser
from recommender.files.readers import delimited
from recommender.files.schema import CATEGORIES, EVENTS, ITEMS
from recommender.files.sources import ReadOptions, open_sources

NOON = datetime(2027, 1, 5, 12, tzinfo=UTC).timestamp()
TIME = "2026-01-05 10:00:00"
CASES = Path(__file__).parents[4] / "shared" / "cases"


@pytest.fixture
def read_files(tmp_path):
    """Return a function that writes NAME.csv files and reads them. No row may be rejected."""

    def read(options=None, reject=pytest.fail, **contents):
        for name, content in contents.items():
            (tmp_path / f"{name}.csv").write_text(content)
        return read_log(tmp_path, options, reject)

    return read


def get_column(dataset, name):
    """Return a field of the listings, ordered by item_id."""
    return getattr(dataset.listings, name)[np.argsort(dataset.listings.item_id)].tolist()


def get_event_types(dataset):
    return [EventType(code).name.lower() for code in dataset.events.type]


def build_events(column, *values):
    rows = (f"u,2026-01-05 10:{minute:02},a,{value}" for minute, value in enumerate(values))
    return "\n".join([f"user_id,timestamp,item_id,{column}", *rows])


def build_items(column, *values):
    rows = (f"{number},Lamp,{value}" for number, value in enumerate(values))
    return "\n".join([f"item_id,title,{column}", *rows])


def test_null_event_ids_do_not_collapse_events(read_files):
    markers = ["NULL", "\\N", "nan", "None", " null "] * 2
    assert len(read_files(events=build_events("event_id", *markers, "e")).events) == 11


def test_null_markers_are_no_value_but_plausible_text_is_kept(read_files):
    dataset = read_files(
        items="item_id,title,seller_id,location,format\n"
        "1,None,NULL,NA,NULL\n2,null,nan,\\N,\\N\n3,\u00a0NULL,NA,NULL,#N/A"
    )
    assert get_column(dataset, "title") == ["None", "null", "NULL"]
    assert get_column(dataset, "seller") == [NO_KEY, hash_id("nan"), NO_KEY]
    assert get_column(dataset, "location") == ["NA", "", ""]


def test_a_null_user_id_is_rejected(read_files):
    rejections = []
    read_files(reject=rejections.append, events=f"user_id,timestamp,item_id\nNULL,{TIME},a")
    assert [(row.field, row.message) for row in rejections] == [("user_id", "is required")]


def test_json_strings_are_not_null_markers(tmp_path):
    (tmp_path / "items.jsonl").write_text('{"item_id": "NA", "title": "NULL"}')
    assert get_column(read_log(tmp_path), "title") == ["NULL"]


@pytest.mark.parametrize(
    "text", ["20270105120000", "202701051200", "20270105120000000", "20270105120000.0"]
)
def test_compact_times(text):
    assert ValueParser().parse_time(text) == NOON * MICROSECONDS_PER_SECOND


def test_an_invalid_compact_time_is_not_read_as_an_epoch_time():
    with pytest.raises(ValueError, match="20271305120000"):
        ValueParser().parse_time("20271305120000")


@pytest.mark.parametrize("end", ["infinity", "Infinity", "0000-00-00 00:00:00", "0000-00-00"])
def test_an_unbounded_end_clears_an_earlier_end(read_files, end):
    dataset = read_files(
        items="item_id,title,listed_at,ends_at,closed_at,updated_at\n"
        f"a,Lamp,-infinity,2027-01-05 12:00,{end},2026-01-01\na,,,{end},{end},2026-01-02"
    )
    assert dataset.listings.ends_at.tolist() == [NOON, np.inf]
    assert dataset.listings.closed_at.tolist() == [np.inf, np.inf]


def test_synonyms_of_columns_and_values(read_files):
    dataset = read_files(
        items="SKU,Name,Listing Type,End Time\na,Lamp,Auction,202701051200\nb,Rug,Buy It Now,",
        events="event_time,event_name,productId,category_id,customer_id\n"
        + "\n".join(
            f"2026-01-05 10:0{minute}:00 UTC,{name},a,c,u"
            for minute, name in enumerate(["click", "AddToCart", "favorite", "message", "order"])
        ),
    )
    assert get_column(dataset, "format") == [ListingFormat.ENGLISH, ListingFormat.FIXED_PRICE]
    assert get_column(dataset, "ends_at") == [NOON, np.inf]
    assert get_event_types(dataset) == ["view", "cart", "watch", "contact", "purchase"]
    assert set(dataset.events.listing) == {hash_id("a")}


def test_withdrawn_interest_is_not_read_as_interest(read_files):
    names = ["unwatch", "dismiss", "remove_from_cart", "unfavorite", "dislike"]
    rejections = []
    dataset = read_files(reject=rejections.append, events=build_events("type", *names))
    assert sorted(get_event_types(dataset)) == ["dismiss", "dismiss", "unwatch", "unwatch"]
    assert (len(dataset.events.select_interactions()), len(rejections)) == (0, 1)


def test_a_field_name_takes_precedence_over_a_synonym(tmp_path):
    (tmp_path / "items.csv").write_text("id,name,item_id,title\n1,x,a,Lamp")
    assert open_sources([tmp_path], ReadOptions())[0].header.ignored_columns == ["id", "name"]
    assert get_column(read_log(tmp_path), "item_id") == ["a"]


@pytest.mark.parametrize(
    ("header", "schema"),
    [
        ("id,name,parent_id", CATEGORIES),
        ("item_id,title,user_id,created_at", ITEMS),
        ("event_time,event_type,item_id,user_id", EVENTS),
    ],
)
def test_the_table_of_an_unnamed_file_follows_from_its_header(tmp_path, header, schema):
    (path := tmp_path / "export.csv").write_text(header)
    assert open_sources([path], ReadOptions())[0].header.schema is schema


def test_the_header_selects_among_the_tables_in_a_file_name(read_files):
    dataset = read_files(
        items_with_categories="id,name,category_id\n1,Lamp,1",
        listings_categories="id,name,parent_id\n1,Furniture,",
        listings_events=build_events("type", "bid"),
    )
    assert get_column(dataset, "title") == ["Lamp"]
    assert [category.name for category in dataset.categories] == ["Furniture"]
    assert get_event_types(dataset) == ["bid"]
    with pytest.raises(DataError, match=r"listings_categories.*items and categories"):
        read_files(listings_categories="id,name\n1,Furniture")


@pytest.mark.parametrize(
    ("columns", "field"),
    [
        ("item_id,kind", "type"),
        ("item_id,User Action", "type"),
        ("item_id,event_type,action", "type"),
        ("category_id,ItemNo", "item_id"),
        ("product_id,sku", "item_id"),
    ],
)
def test_a_column_that_may_hold_the_type_or_the_id_stops_the_import(read_files, columns, field):
    with pytest.raises(DataError, match=f"--map {field}=COLUMN"):
        read_files(events=f"user_id,timestamp,{columns}\n")


def test_map_selects_or_dismisses_a_candidate_column(read_files):
    events = build_events("kind", "bid")
    for column, expected in (("kind", "bid"), ("", "view")):
        dataset = read_files(ReadOptions(renames={"type": column}), events=events)
        assert get_event_types(dataset) == [expected]
    assert get_event_types(read_files(events=build_events("device_type", "ios"))) == ["view"]


def test_map_value_replaces_values_and_overrides_null_markers(read_files):
    entries = ["type:3=bid", "type:click=Favourite", "seller_id:0=", "seller_id:NA=NA"]
    dataset = read_files(
        ReadOptions(value_map=parse_value_map(entries)),
        events=build_events("type", " 3", "click", "view"),
        items=build_items("seller_id", "0", "NA"),
    )
    assert get_event_types(dataset) == ["bid", "watch", "view"]
    assert get_column(dataset, "seller") == [NO_KEY, hash_id("NA")]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (["type=bid"], "FIELD:SOURCE=VALUE"),
        (["typo:a=bid"], "no table has a field 'typo'"),
        (["type:a=offer"], "'offer' is not one of"),
        (["type:a=bid", "type:a=view"], "already mapped"),
    ],
)
def test_an_invalid_value_map_is_refused(entries, message):
    with pytest.raises(DataError, match=message):
        parse_value_map(entries)


@pytest.mark.parametrize(
    ("ratings", "scale", "expected"),
    [
        (["4.8", "1.0", "5"], None, [0.96, 0.2, 1]),
        (["9.6", "1", "8"], None, [0.96, 0.1, 0.8]),
        (["96", "100", "0"], None, [0.96, 1, 0]),
        (["0.96", "1.0"], None, [0.96, 1]),
        (["4.8/5", "96%", "9 out of 10"], None, [0.96, 0.96, 0.9]),
        (["1.0", "96%"], 5, [0.2, 0.96]),
    ],
)
def test_ratings_are_scaled(read_files, ratings, scale, expected):
    dataset = read_files(
        ReadOptions(rating_scale=scale), items=build_items("seller_rating", *ratings)
    )
    assert get_column(dataset, "seller_rating") == expected


@pytest.mark.parametrize(
    "ratings", [["1", "1", "4.8"], ["4", "4.5", "9"], ["1.0"] * 30 + ["4"] * 9]
)
def test_an_ambiguous_rating_scale_stops_the_import(read_files, monkeypatch, ratings):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    with pytest.raises(DataError, match="--rating-scale"):
        read_files(items=build_items("seller_rating", *ratings))


def test_one_bad_rating_does_not_rescale_the_others(read_files):
    rejections = []
    dataset = read_files(reject=rejections.append, items=build_items("seller_rating", 0.9, 0.8, 4))
    assert (get_column(dataset, "seller_rating"), len(rejections)) == ([0.9, 0.8], 1)


@pytest.mark.parametrize(
    ("files", "units"),
    [
        ({"items": build_items("price", "85.00 EUR", "900.00 SEK")}, "'EUR'.*'SEK'"),
        ({"items": build_items("price,start_price", "€5,$4")}, "'€'.*'\\$'"),
        ({"items": build_items("price,currency", "5,usd", "6,CAD")}, "'USD'.*'CAD'"),
        (
            {"items": build_items("price", "5 USD"), "events": build_events("amount", "6 kr")},
            "'USD'.*items.csv.*'KR'.*events.csv",
        ),
    ],
)
def test_mixed_currencies_are_named(read_files, files, units):
    with pytest.raises(DataError, match=units):
        read_files(**files)


def test_a_symbol_and_its_code_are_one_currency(read_files):
    dataset = read_files(items=build_items("price", "$5", "6 USD", "US$7", "8", "1e1"))
    assert get_column(dataset, "price") == [5, 6, 7, 8, 10]


def test_google_merchant_feed(tmp_path):
    rows = [
        (
            "id|title|link|image link|price|sale_price|sale_price_effective_date|availability"
            "|expiration_date|product_type|google_product_category|brand|color|size"
        ),
        (
            'a|15" bag|https://example.com/a||15.00 USD|12.00 USD||in stock'
            "|2027-01-05T13:00+0100|Bags > Laptop|100|Acme|Red/Black|S/M"
        ),
        "b|Belt|||9.00 USD|5.00 USD|2020-01-01T00:00Z/2020-02-01T00:00Z|out_of_stock||||||",
    ]
    (tmp_path / "products.tsv").write_text("\n".join(rows).replace("|", "\t"))
    dataset = read_log(tmp_path, reject=pytest.fail)
    assert get_column(dataset, "title") == ['15" bag', "Belt"]
    assert get_column(dataset, "price") == [12, 9]
    assert get_column(dataset, "ends_at") == [NOON, np.inf]
    assert get_column(dataset, "category") == [hash_id("Bags > Laptop"), NO_KEY]
    np.testing.assert_array_equal(get_column(dataset, "quantity"), [np.nan, 0])
    attributes = (("brand", "Acme"), ("color", "Black"), ("color", "Red"), ("size", "S/M"))
    assert get_column(dataset, "attributes") == [attributes, ()]


@pytest.mark.parametrize("blank", ["N/A", "-", "null", "NaN"])
def test_a_blank_sale_price_keeps_the_price(read_files, blank):
    dataset = read_files(items=f"id,title,link,price,sale_price\na,Lamp,,10 USD,{blank}")
    assert get_column(dataset, "price") == [10]


def test_a_numeric_sale_price_ignores_the_decimal_mark_of_text_prices(tmp_path):
    rows = [{"id": "a", "sale_price": 1.234}, {"id": "b", "price": "10,50"}]
    lines = (json.dumps(row | {"title": "Lamp", "link": "u"}) for row in rows)
    (tmp_path / "items.jsonl").write_text("\n".join(lines))
    assert get_column(read_log(tmp_path, ReadOptions(decimal=",")), "price") == [1.234, 10.5]


def test_an_unknown_availability_stops_the_import(read_files):
    with pytest.raises(DataError, match=r"'sold out'.*--map-value"):
        read_files(items="id,title,availability\na,Lamp,sold out")


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("", bytes),
        (".GZ", gzip.compress),
        (".bz2", bz2.compress),
        (".xz", lzma.compress),
        (".zst", zstd.compress),
    ],
)
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ITEMS.CSV", "item_id,title\na,机".encode()),
        ("items.txt", codecs.BOM_UTF16_BE + "item_id\ttitle\r\na\t机\r\n".encode("utf-16-be")),
        ("items.jsonl", '{"item_id": "a", "title": "机"}'.encode("utf-16")),
    ],
    ids=["csv", "utf-16 text", "utf-16 json"],
)
def test_compression_and_byte_order_marks(tmp_path, suffix, compress, name, content):
    (path := tmp_path / f"{name}{suffix}").write_bytes(compress(content))
    assert get_column(read_log(tmp_path), "title") == ["机"]
    if suffix:
        path.write_bytes(path.read_bytes()[:-9])
        with pytest.raises(DataError, match=name):
            read_log(tmp_path)


def test_a_json_array_may_follow_blank_lines(tmp_path):
    rows = [{"item_id": item_id, "title": "Lamp"} for item_id in "ab"]
    (tmp_path / "items.json").write_text("\n\n\t" + json.dumps(rows, indent=2))
    assert get_column(read_log(tmp_path, reject=pytest.fail), "item_id") == ["a", "b"]


def test_json_keys_are_matched_like_column_names():
    cells = convert_json_objects(ITEMS, [(0, {"itemId": "a", "closedAt": TIME, "status": "sold"})])
    assert {name: column.to_pylist() for name, column in cells.columns.items()} == {
        "item_id": ["a"],
        "closed_at": [TIME],
    }
    assert cells.ignored_fields == ["status"]


def test_two_keys_for_one_field_must_agree():
    rows = [{"item_id": "a", "itemId": "a"}, {"item_id": "a", "itemId": "b"}]
    cells = convert_json_objects(ITEMS, enumerate(rows))
    assert cells.row_numbers.tolist() == [0]
    assert cells.rejections[0].message == "differs between 'item_id' and 'itemId'"


def test_ignored_fields_are_bounded():
    row = {f"{number}\ud800{'x' * 500}": 1 for number in range(500)}
    names = convert_json_objects(ITEMS, [(0, row)]).ignored_fields
    assert len(names) == MAX_IGNORED_FIELDS
    assert {len(name.encode()) for name in names} == {MAX_NAME_LENGTH}


def test_json_keys_that_first_appear_late(tmp_path):
    path = tmp_path / "events.jsonl"
    rows = [{"user_id": f"u{number}", "timestamp": TIME, "item_id": "a"} for number in range(1500)]

    def write_last_row(**fields):
        last = rows[0] | {"timestamp": "2026-02-01"} | fields
        path.write_text("\n".join(map(json.dumps, [*rows, last])))

    write_last_row(eventType="bid", note=float("nan"))
    assert open_sources([path], ReadOptions())[0].header.ignored_columns == ["note"]
    assert get_event_types(read_log(path))[-1] == "bid"
    write_last_row(kind="bid")
    with pytest.raises(DataError, match="--map type="):
        read_log(path)
    assert get_event_types(read_log(path, ReadOptions(renames={"type": "kind"})))[-1] == "bid"


@pytest.mark.skipif(not CASES.is_dir(), reason="the sample files are not in the repository")
def test_sample_files():
    def read_case(name):
        return read_log(CASES / f"{name}.csv", reject=pytest.fail)

    assert get_column(read_case("compact-times-items"), "ends_at") == [NOON, NOON]
    dump = read_case("database-dump-items")
    assert get_column(dump, "ends_at")[0] == np.inf
    assert get_column(dump, "closed_at") == [np.inf, np.inf]
    assert get_column(dump, "seller") == [hash_id("s1"), NO_KEY]
    assert get_event_types(read_case("analytics-events")) == ["view", "cart", "purchase", "watch"]
    assert len(read_case("null-ids-events").events) == 5
    with pytest.raises(DataError, match=r"EUR.*SEK"):
        read_case("mixed-currencies-items")


@pytest.mark.parametrize("number", [2**64 + 1, -(2**63) - 1, 10**30 + 1])
def test_an_attribute_of_over_64_bits_keeps_its_digits(read_files, tmp_path, number):
    attributes = {"serial": number, "sizes": [1.5, number]}
    cell = json.dumps(attributes).replace('"', '""')
    csv_dataset = read_files(items=build_items("attributes", f'"{cell}"'))
    path = tmp_path / "items.jsonl"
    path.write_text(json.dumps({"item_id": "a", "title": "Lamp", "attributes": attributes}))
    expected = (("serial", str(number)), ("sizes", "1.5"), ("sizes", str(number)))
    for dataset in (csv_dataset, read_log(path, reject=pytest.fail)):
        assert sorted(dataset.listings.attributes[0]) == sorted(expected)
