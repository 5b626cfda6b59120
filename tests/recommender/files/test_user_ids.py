"""The `--users` file of `recommend_batch`."""

import pytest

from recommender.files.errors import DataError
from recommender.files.sources import ReadOptions
from recommender.files.user_ids import iter_user_ids


def read_user_ids(tmp_path, content, **options):
    path = tmp_path / "items.csv"  # the name must not select another table
    path.write_bytes(content)
    warnings = []
    return list(iter_user_ids(path, ReadOptions(**options), warnings.append)), warnings


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (b"user_id\n007\n7\n", ""),
        (b"Newsletter\r\n\r\nE-mail;Customer ID\r\na@b.fi;007\r\nc@d.fi; 7 \r\n", ""),
        ("User ID\n007\n7".encode("utf-16"), ""),
        (b"email,user_id\na,007\nb,NULL\nc,7\n", "which are skipped: 1"),
        (b'\xef\xbb\xbf007\r\n\r\n"7"', "no user_id header, so '007' is the first id"),
    ],
)
def test_ids_are_read_as_text(tmp_path, content, warning):
    user_ids, warnings = read_user_ids(tmp_path, content)
    assert user_ids == ["007", "7"]
    assert [warning in each for each in warnings] == [True] * bool(warning)


def test_another_column_can_be_mapped(tmp_path):
    content = b"email,member\na,007\n"
    assert read_user_ids(tmp_path, content, renames={"user_id": "member"}) == (["007"], [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"email;member\na;007\n", "no user_id column .found: 'email', 'member'"),
        (b"user_id\n1\n1.23457E+17\n", "line 3: user_id"),
        (b"user_id\nJ\xf6rg\n", "Pass its --encoding"),
    ],
)
def test_ambiguous_file_is_refused(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        read_user_ids(tmp_path, content)
