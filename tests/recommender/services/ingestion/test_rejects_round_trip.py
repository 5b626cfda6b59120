"""A corrected rejects file loads as the original rows would have, with no option repeated."""

import csv
import json
import random
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pytest
from dateutil import parser
from django.db import transaction
from openpyxl import Workbook

from recommender.admin.base import reverse_admin_url
from recommender.models import Category, Event, Listing, Upload
from recommender.services.ingestion.json_ingest import ingest_items
from tests.support.rejects import export_rejects, parse_csv, run_command, write_rejects_csv

pytestmark = pytest.mark.django_db

TITLES = [
    "=1+1",
    "'tis a lamp",
    "+358 pöytä",
    "@home",
    "007",
    "TRUE",
    "May 5",
    'a "b", c;\nd',
    "1/2",
]
LISTING_FIELDS = ("item_id", "title", "price", "ends_at", "condition", "category_id", "attributes")
EVENT_FIELDS = ("user_id", "timestamp", "type", "item_id", "amount")
INVALID_CELLS = {"name": "", "price": "=lots", "ends_at": "soon", "timestamp": "?", "type": "nod"}
RENAMES = {"items.item_id": "tuote", "user_id": "asiakas"}
VALUE_MAP = ["type:katselu=view", "type:huuto=bid", "category_id:1=2", "category_id:2=3"]


@dataclass
class Scenario:
    """Random files in one dialect, in a valid and a corrupted version."""

    generator: random.Random
    is_json: bool
    valid_files: dict = field(default_factory=dict)
    corrupted_files: dict = field(default_factory=dict)
    corrections: dict = field(default_factory=dict)  # by file and line: cells by column

    def __post_init__(self):
        choose = self.generator.choice
        self.delimiter, self.decimal = choose([(";", ","), ("\t", ","), (",", ".")])
        self.date_order, self.encoding = choose(["dmy", "mdy"]), choose(["utf-8", "cp1252"])
        self.time_zone = choose(["Europe/Helsinki", "America/New_York"])
        self.is_inferred = choose([True, False])  # from each file's first row, with no option
        for table in ("categories", "items", "events"):
            self._add_file(table, [self._build_row(table, index) for index in range(12)])

    def _build_row(self, table, index):
        choose = self.generator.choice
        time = datetime(2020, choose([1, 7]), choose([2, 3]) if index else 25, 9, index, tzinfo=UTC)
        date = f"{time:%d/%m/%Y}" if self.date_order == "dmy" else f"{time:%m/%d/%Y}"
        time_text = f"{date} {time:%H:%M}:30"
        number = (
            choose(["1.250", "1,250", f"19{self.decimal}99", "7"]) if index else f"1{self.decimal}5"
        )
        if self.is_json and index and not self.is_inferred:
            number = choose([number, 19.99, 1.234])
        if table == "categories":
            return {"category_id": f"0{index}", "name": choose(TITLES)}
        if table == "events":
            return {
                "asiakas": choose(["0012", "123456789012345678", "1E5"]),
                "timestamp": time_text,
                "type": choose(["katselu", "huuto"]),
                "item_id": "elsewhere",
                "amount": number,
            }
        return {
            "tuote": f"00{index}",
            "remark": "ignored",
            "title": choose(TITLES),
            "price": number,
            "ends_at": time_text,
            "category_id": choose("12"),
            "condition": choose([None, "-used"]),
            "attributes": {"size": "4,5"} if self.is_json else '{"size": "4,5"}',
        }

    def _add_file(self, table, rows):
        name = f"{table}.{'jsonl' if self.is_json else 'csv'}"
        valid = [] if self.is_json else [self._format_line({key: key for key in rows[0]})]
        corrupted = list(valid)
        for index, row in enumerate(rows):
            line = self._format_line(row)
            key = (name, "".join(corrupted).count("\n") + 1)
            fault = self.generator.choice(["none", "cell", "cell", "line"]) if index else "none"
            valid.append(line)
            if fault == "cell":
                column = self.generator.choice([name for name in row if name in INVALID_CELLS])
                invalid = self.generator.choice(
                    [INVALID_CELLS[column], [1] if self.is_json else ""]
                )
                corrupted.append(
                    self._format_line(row | {column: invalid or INVALID_CELLS[column]})
                )
                value = row[column]
                text = value if isinstance(value, str) else f"{value:.4f}"
                self.corrections[key] = {column: f"'{text}"}
            elif fault == "line":
                corrupted.append(line.replace("\r\n", f"{self.delimiter}surplus\r\n"))
                self.corrections[key] = {"rejected_text": f"'{line.strip()}"}
            else:
                corrupted.append(line)
        self.valid_files[name] = "".join(valid).encode(self.encoding)
        self.corrupted_files[name] = "".join(corrupted).encode(self.encoding)

    def _format_line(self, row):
        if self.is_json:
            return json.dumps(row, ensure_ascii=False) + "\r\n"
        cells = ('"{}"'.format((cell or "").replace('"', '""')) for cell in row.values())
        return self.delimiter.join(cells) + "\r\n"

    def build_form(self):
        explicit = {"decimal": self.decimal, "date_order": self.date_order}
        return ({} if self.is_inferred else explicit) | {
            "encoding": self.encoding,
            "time_zone": self.time_zone,
            "renames": ",".join(map("=".join, RENAMES.items())),
            "value_map": "\n".join(VALUE_MAP),
        }

    def build_flags(self):
        decimal = "point" if self.decimal == "." else "comma"
        explicit = [f"--decimal={decimal}", f"--date-order={self.date_order}"]
        return [
            *([] if self.is_inferred else explicit),
            f"--encoding={self.encoding}",
            f"--time-zone={self.time_zone}",
            *(f"--map={name}={column}" for name, column in RENAMES.items()),
            *(f"--map-value={entry}" for entry in VALUE_MAP),
        ]


def convert_like_spreadsheet(cell):
    """Return the value that a spreadsheet holds after it opens a CSV file with `cell`."""
    if (text := cell.strip()).startswith("'"):
        return cell
    with suppress(ValueError):
        return float(f"{float(re.sub(r',(?=\d{3})', '', text)):.15g}")
    if text.startswith(("=", "+", "-", "@")):
        return "#NAME?"
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(ValueError, OverflowError):
        return parser.parse(text).replace(second=0, tzinfo=None)
    return cell


def save_like_spreadsheet(rows, path):
    values = [{name: convert_like_spreadsheet(cell) for name, cell in row.items()} for row in rows]
    if path.suffix == ".xlsx":
        workbook = Workbook()
        for cells in (values[0].keys(), *(row.values() for row in values)):
            workbook.active.append(list(cells))
        workbook.save(path)
        return path
    for row in values:
        numbers = {name: value for name, value in row.items() if isinstance(value, float)}
        row.update({name: f"{value:.11G}".replace(".", ",") for name, value in numbers.items()})
    return write_rejects_csv(path, values, delimiter=";", encoding="utf-8-sig")


def read_state():
    return (
        sorted(Category.objects.values_list("category_id", "name")),
        list(Listing.objects.order_by("item_id").values_list(*LISTING_FIELDS)),
        sorted(Event.objects.values_list(*EVENT_FIELDS)),
    )


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [directory / name for name in files]


@pytest.mark.parametrize("seed", range(12))
def test_corrected_rows_load_as_the_originals_would_have(
    seed, tmp_path, upload_files, superuser_client
):
    scenario = Scenario(random.Random(seed), is_json=seed % 3 == 0)
    stored = {"title": "old", "condition": "new", "updated_at": "2019-01-01"}
    ingest_items([{"item_id": f"00{index}", **stored} for index in range(12)])
    with transaction.atomic():
        output = run_command(
            "import_data", *write_files(tmp_path, scenario.valid_files), *scenario.build_flags()
        )
        assert output.startswith("Imported 12 categories"), output
        assert "Rejected" not in output
        expected = read_state()
        transaction.set_rollback(True)

    paths, uses_form = write_files(tmp_path, scenario.corrupted_files), seed % 2 == 0
    if uses_form:
        upload = upload_files(scenario.corrupted_files, **scenario.build_form())
        rows = parse_csv(
            b"".join(superuser_client.get(reverse_admin_url("upload_rejects", upload.pk)))
        )
    else:
        run_command("import_data", *paths, *scenario.build_flags())
        rows = export_rejects(tmp_path)
    assert len(rows) == len(scenario.corrections)
    assert read_state() != expected
    for row in rows:
        key = row["rejected_file"].split("/")[-1], int(row["rejected_line"])
        row.update(scenario.corrections[key])
    suffix = scenario.generator.choice([".csv", ".xlsx"])
    corrected = save_like_spreadsheet(rows, tmp_path / f"corrected{suffix}")
    if uses_form:
        upload = upload_files({corrected.name: corrected.read_bytes()})
        assert (upload.status, upload.message, upload.rejected) == ("done", "", 0)
    else:
        assert len(run_command("import_data", corrected).splitlines()) == 1
    assert read_state() == expected


def import_files(directory, files, *flags):
    run_command("import_data", *write_files(directory, files), *flags)
    return export_rejects(directory)


def import_rows(directory, rows, *flags):
    return run_command("import_data", write_rejects_csv(directory / "corrected.csv", rows), *flags)


def test_mixed_tables_keep_their_decimal_mark_and_time_zone(tmp_path):
    files = {
        "items.csv": "item_id;title;price;ends_at\na;Lamp;2,5;\nb;Desk;1.250;soon\n",
        "events.csv": "user_id,timestamp,item_id\n,2020-01-02 12:00,b\n",
    }
    item, event = import_files(tmp_path, files, "--time-zone=Europe/Helsinki")
    import_rows(tmp_path, [item | {"ends_at": "2030-01-02 12:00"}, event | {"user_id": "ann"}])
    desk = Listing.objects.get(pk="b")
    assert (desk.price, desk.ends_at) == (1250, datetime(2030, 1, 2, 10, tzinfo=UTC))
    assert Event.objects.get().timestamp == datetime(2020, 1, 2, 10, tzinfo=UTC)


def test_typed_numbers_and_parsed_values_are_written_readably(tmp_path):
    rows = [
        {"item_id": "a", "title": "Lamp", "price": 19.99, "ends_at": "soon"},
        {"item_id": "b", "price": 1.234, "ends_at": "2030-01-02", "attributes": {"size": "4"}},
    ]
    files = {"items.jsonl": "\n".join(map(json.dumps, rows))}
    typed, parsed = import_files(tmp_path, files, "--time-zone=Asia/Tokyo")
    assert (typed["price"], parsed["ends_at"]) == ("19.99", "'2030-01-01T15:00:00Z")
    import_rows(tmp_path, [parsed | {"title": "Desk"}], "--decimal=comma")
    desk = Listing.objects.get()
    assert (desk.price, desk.attributes) == (1.234, {"size": "4"})
    assert desk.ends_at == datetime(2030, 1, 1, 15, tzinfo=UTC)


def test_a_row_rejected_when_merging_keeps_the_decimal_mark_of_its_file(tmp_path):
    (row,) = import_files(tmp_path, {"items.csv": "item_id;price\na;2,5\n"})
    assert (row["price"], row["title"]) == ("'2,5", "")
    import_rows(tmp_path, [row | {"title": "Lamp", "price": "1.250"}])
    assert Listing.objects.get().price == 1250


def test_a_short_row_keeps_its_cells_and_loads_only_once_edited(tmp_path):
    (row,) = import_files(tmp_path, {"items.csv": "item_id,title,price\na,Lamp\n"})
    assert [row[name] for name in ("item_id", "title", "rejected_text")] == ["a", "Lamp", "a,Lamp"]
    assert "still cannot be split" in import_rows(tmp_path, [row])
    assert not Listing.objects.exists()
    (row,) = export_rejects(tmp_path)
    import_rows(tmp_path, [row | {"price": "5"}])
    assert Listing.objects.values_list("title", "price").get() == ("Lamp", 5)


def test_a_json_line_that_is_not_an_object_keeps_its_text(tmp_path):
    (row,) = import_files(tmp_path, {"items.jsonl": '{"item_id": "a", "title": "t"}\n["b", 1]'})
    assert row["rejected_text"] == '["b", 1]'


def test_a_repeated_encoding_does_not_apply_to_the_rejects_file(tmp_path):
    files = {"items.csv": "item_id,title,price\na,Pöytä,x\n".encode("cp1252")}
    (row,) = import_files(tmp_path, files, "--encoding=cp1252")
    path = write_rejects_csv(
        tmp_path / "corrected.csv", [row | {"price": "1"}], encoding="utf-8-sig"
    )
    run_command("import_data", path, "--encoding=cp1252")
    assert Listing.objects.get().title == "Pöytä"


def test_the_rows_inside_an_unclosed_quote_are_recovered(tmp_path):
    padding = "," * 30
    lines = ["item_id,title" + ",x".join(map(str, range(31)))[1:], 'a,"Lamp', "b,Desk", "c,Sofa"]
    content = "\n".join([lines[0], *(line + padding for line in lines[1:])])
    (row,) = import_files(tmp_path, {"items.csv": content})
    assert "still cannot be split" in import_rows(tmp_path, [row])
    import_rows(tmp_path, [row | {"rejected_text": row["rejected_text"].replace('"', "")}])
    assert sorted(Listing.objects.values_list("title", flat=True)) == ["Desk", "Lamp", "Sofa"]


def test_a_value_mapping_corrects_rows_and_a_repeated_column_mapping_is_accepted(tmp_path):
    files = {"events.csv": "who,timestamp,type,item_id\nann,2020-01-01,nod,a\n"}
    rows = import_files(tmp_path, files, "--map=user_id=who")
    import_rows(tmp_path, rows, "--map=user_id=who", "--map-value=type:nod=view")
    assert Event.objects.get().user_id == "ann"


def test_a_corrected_row_keeps_the_date_of_its_source(tmp_path):
    files = {"items.csv": "item_id,title,price,condition\na,Old title,x,used\nb,Desk\n"}
    invalid, short = import_files(tmp_path, files, "--taken-at=2020-01-01")
    newer = {"title": "New title", "updated_at": "2021-01-01"}
    ingest_items([{"item_id": item_id, **newer} for item_id in "ab"])
    import_rows(tmp_path, [invalid | {"price": "5"}, short | {"rejected_text": "b,Desk,5,used"}])
    stored = Listing.objects.values_list("title", "price", "condition")
    assert list(stored) == [("New title", 5, "used")] * 2


def test_an_event_with_a_conflicting_id_loads_once_it_has_its_own(tmp_path):
    header = "user_id,timestamp,type,item_id,event_id\n"
    files = {"events.csv": header + "ann,2020-01-01,view,a,e\nbo,2020-01-01 12:00,bid,b,e\n"}
    (row,) = import_files(tmp_path, files, "--time-zone=Europe/Helsinki")
    import_rows(tmp_path, [row | {"event_id": "f"}])
    event = Event.objects.get(event_id="f")
    assert (event.user_id, event.timestamp) == ("bo", datetime(2020, 1, 1, 10, tzinfo=UTC))


def test_a_rejects_file_is_not_a_snapshot(tmp_path):
    (row,) = import_files(tmp_path, {"items.csv": "item_id,title,price\na,Lamp,x\nb,Desk,1\n"})
    output = import_rows(tmp_path, [row | {"price": "1"}], "--close-missing", "--force")
    assert "a rejects file holds only a part" in output
    assert Listing.objects.live().get().pk == "b"


def test_rows_of_a_shifted_import_are_shifted_by_the_same_offset(tmp_path):
    files = {"events.csv": "user_id,timestamp,item_id\nann,2020-01-03,a\n,2020-01-01,a\n"}
    (row,) = import_files(tmp_path, files, "--shift-to-now")
    import_rows(tmp_path, [row | {"user_id": "bo"}])
    times = dict(Event.objects.values_list("user_id", "timestamp"))
    assert times["ann"] - times["bo"] == timedelta(days=2)


@pytest.mark.parametrize("options", ["", "[]", '{"table":"items","time_zone":"Mars"}'])
def test_invalid_options_stop_the_import_and_name_the_line(tmp_path, options):
    (row,) = import_files(tmp_path, {"items.csv": "item_id,title,price\na,Lamp,x\n"})
    output = import_rows(tmp_path, [row | {"price": "1"}, row | {"rejected_options": options}])
    assert "line 3: rejected_options is empty or invalid" in output
    assert not Listing.objects.exists()


def test_an_export_never_overwrites_a_file(tmp_path):
    import_files(tmp_path, {"items.csv": "item_id,title,price\na,Lamp,x\n"})
    upload_id, path = Upload.objects.get().pk, tmp_path / "items.csv"
    assert "File exists" in run_command("export_rejects", upload_id, path)
    assert "No import has the ID" in run_command("export_rejects", upload_id + 1, path)
    assert next(csv.reader(path.read_text().splitlines())) == ["item_id", "title", "price"]


def test_rejected_rows_keep_their_rating_scale(tmp_path):
    content = (
        "item_id,title,seller_rating,price\n"
        "a,Lamp,4.8,1\nb,Desk,1.0,lots\nc,,4,1\nd,Rug,1.0,1,surplus\ne,Vase,good,1\n"
    )
    rows = import_files(tmp_path, {"items.csv": content})
    corrections = {"title": "Stool", "price": "1", "rejected_text": ""}
    rows = [row | corrections for row in rows]
    for row in rows:
        row["seller_rating"] = row["seller_rating"].replace("good", "1")
    import_rows(tmp_path, rows)
    ratings = dict(Listing.objects.values_list("item_id", "seller_rating"))
    assert ratings == {"a": 0.96, "b": 0.2, "c": 0.8, "d": 0.2, "e": 0.2}


def test_a_rejected_json_row_keeps_text_that_resembles_a_null_marker(tmp_path):
    content = json.dumps({"item_id": "NA", "title": "NULL", "price": "lots"})
    (row,) = import_files(tmp_path, {"items.jsonl": content})
    import_rows(tmp_path, [row | {"price": "1"}])
    assert Listing.objects.values_list("item_id", "title").get() == ("NA", "NULL")


def test_a_rejected_feed_row_keeps_its_availability_and_attributes(tmp_path):
    content = (
        "id,title,price,availability,brand\n"
        "a,Lamp,lots,out_of_stock,Acme\nb,Rug,1,out_of_stock,Acme,surplus\n"
    )
    first, second = import_files(tmp_path, {"items.csv": content})
    text = "b,Rug,1,out_of_stock,Acme"
    import_rows(tmp_path, [first | {"price": "1"}, second | {"rejected_text": text}])
    stored = list(Listing.objects.values_list("quantity", "attributes"))
    assert stored == [(0, {"brand": "Acme"})] * 2
