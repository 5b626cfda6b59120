"""The strings that databases, data frames and spreadsheets write for a missing id or text."""

from recommender.files.schema import FieldType

_SPREADSHEET_ERRORS = ("#N/A", "#NULL!", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!")
_TEXT_MARKERS = ("NULL", "\\N", "<NA>", "(null)", *_SPREADSHEET_ERRORS)
# Case-sensitive. "None" is a plausible title, "NA" a location and "nan" a user name.
NULL_MARKERS = {
    FieldType.TEXT: _TEXT_MARKERS,
    FieldType.HTML: _TEXT_MARKERS,
    FieldType.ID: (*_TEXT_MARKERS, "null", "None", "undefined", "NaN", "NA", "N/A", "n/a"),
}
# No person chooses these ids, so here markers are case-insensitive and apply to every format.
GENERATED_ID_FIELDS = ("event_id", "session_id", "request_id")
# A no-break space before a marker makes it literal text. Validation then trims it.
LITERAL_PREFIX = "\u00a0"
