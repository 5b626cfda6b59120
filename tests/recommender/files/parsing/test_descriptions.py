import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from recommender.files.folder import read_log
from recommender.files.parsing import descriptions
from recommender.files.parsing.descriptions import convert_description


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<p>Oak</p><p>table<br>So<b>fa</b></p><ul><li>a<li>b</ul>", "Oak table Sofa a b"),
        ("<style>p{}</style>caf&eacute;&nbsp;&#8364;<script>if(a<b)x()</script><!--x-->", "café €"),
        ("a < b, c<d and <ann@example.org> <3", "a < b, c<d and <ann@example.org> <3"),
        ("buy&register at B&Q &amp; save", "buy&register at B&Q & save"),
        ('<img src="a.png" alt="logo"><table><td>1<td>2', "1 2"),
        (" two\r\n\0lines ", "two lines"),
        ("<div> </div>", None),
    ],
)
def test_html_becomes_plain_text(text, expected):
    assert convert_description(text) == expected


def test_the_parser_gets_no_attributes(monkeypatch):
    monkeypatch.setattr(descriptions, "extract_plain_text", lambda markup, **_: markup)
    markup = """<b x=1 y="a > b">Oak</b z><svg d='/'/><a href="unclosed>table</a>"""
    assert convert_description(markup) == "<b>Oak</b><svg/><a>table</a>"


def test_long_text_is_truncated_after_its_markup_is_removed():
    assert convert_description(f"<style>{'x' * 50_000}</style>{'y' * 20_000}") == "y" * 10_000
    assert convert_description(f'Lamp <img src="data:{"x" * 600_000}">') == "Lamp"


def encode_json(**fields):
    return json.dumps({"item_id": "a", "title": "Lamp"} | fields)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("items.csv", "id,title,Body (HTML)\na,Lamp,<p>Brass</p>", "Brass"),
        ("items.csv", "id,title,link,description\na,Lamp,https://example.com,Brass", "Brass"),
        ("items.csv", "id,title,description,Description\na,Lamp,Brass,Tin", "Brass"),
        ("items.csv", "id,title,long_description,body_html\na,Lamp,Brass,Tin", "Brass"),
        ("items.csv", 'id,title,desc\na,Lamp,"In:\nred, tan, grey"', "In: red, tan, grey"),
        ("items.csv", "id,title,description\na,Lamp,NULL", ""),
        ("items.csv", f"id,title,description\na,Lamp,{'x' * 30_000}", "x" * 600),
        ("items.jsonl", encode_json(description={"en": ["Brass", 2], "fi": None}), "Brass 2"),
        ("items.jsonl", encode_json(description=False), ""),
        ("items.jsonl", encode_json(description="Brass \ud83d"), "Brass ?"),
        ("items.parquet", [["Brass", "base"]], "Brass base"),
        ("items.parquet", [b"Brass \xff"], "Brass \ufffd"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_no_description_rejects_a_row(tmp_path, name, content, expected):
    if isinstance(content, str):
        (tmp_path / name).write_text(content)
    else:
        table = pa.table({"item_id": ["a"], "title": ["Lamp"], "description": content})
        parquet.write_table(table, tmp_path / name)
    assert read_log(tmp_path, reject=pytest.fail).listings.description.tolist() == [expected]
