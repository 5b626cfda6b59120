"""The upload form, which has the options of `import_data`."""

import codecs
import json
import re
import time
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.forms.utils import pretty_name
from unfold import widgets

from recommender.conf import get_settings
from recommender.files.errors import DataError
from recommender.files.parsing.value_map import parse_value_map
from recommender.files.schema import RATING_SCALES
from recommender.options import UploadLimits
from recommender.services.ingestion.uploads import UploadOptions

_MAX_FILE_NAME_BYTES = 250  # file systems allow 255
_FIELDS_BY_FLAG = {"map": "renames", "map_value": "value_map"}
_DECIMAL_MARKS = {"point": ".", "comma": ","}
# Quoted text is matched too, so that a cell that looks like a flag is left unchanged.
_FLAG_PATTERN = re.compile(
    r"(?P<quoted>(?<!\w)'[^'\n]*')|(?:(?P<verb>[Pp]ass) (?:its )?)?(?<![\w-])--(?P<flag>[a-z-]+)"
    r"(?: (?P<value>(?:dmy|mdy|point|comma|drop|keep)\b|[\w.:]+=\w*))?"
)


class _MultipleFileInput(forms.FileInput):
    allow_multiple_selected = True


class _MultipleFileField(forms.FileField):
    def clean(self, data: Any, initial: Any = None) -> list[Any]:
        clean_file = super().clean
        files = [clean_file(file) for file in data or [None]]
        max_megabytes = get_settings(UploadLimits).upload_max_megabytes
        if sum(file.size for file in files) > max_megabytes * 2**20:
            raise forms.ValidationError(
                f"That is over {max_megabytes:,} MB. Use `import_data` instead."
            )
        if len({file.name for file in files}) < len(files):
            raise forms.ValidationError("Two of the files have the same name.")
        if any(len(file.name.encode(errors="replace")) > _MAX_FILE_NAME_BYTES for file in files):
            raise forms.ValidationError("A file's name is too long.")
        return files


def _make_switch_field(label: str, help_text: str) -> forms.Field:
    widget = widgets.UnfoldBooleanSwitchWidget
    return forms.BooleanField(label=label, help_text=help_text, required=False, widget=widget)


def _make_choice_field(label: str, labels: dict[str, str]) -> forms.Field:
    choices = [("", "Tell from the file"), *labels.items()]
    widget = widgets.UnfoldAdminSelectWidget
    return forms.ChoiceField(label=label, choices=choices, required=False, widget=widget)


def _make_text_field(help_text: str, label: str | None = None) -> forms.Field:
    widget = widgets.UnfoldAdminTextInputWidget
    return forms.CharField(
        label=label, help_text=help_text, max_length=1000, required=False, widget=widget
    )


class UploadForm(forms.Form):
    tables = _MultipleFileField(
        label="Files",
        widget=_MultipleFileInput(attrs={"class": "c-file"}),
        help_text="Categories, items or events, as CSV, TSV, JSON Lines, Parquet or Excel, "
        "or a corrected rejects file. Text may be compressed: .gz, .bz2, .xz or .zst.",
    )
    dry_run = _make_switch_field("Only check", "Reports the bad rows, and stores nothing.")
    close_missing = _make_switch_field(
        "Full snapshot", "Closes the live listings that the items lack."
    )
    taken_at = _make_text_field(
        "When the items were exported, such as 2027-01-02 03:00. It dates the rows without "
        "updated_at, so that newer changes are kept, and a full snapshot. Empty: the files' "
        "modification time, or now if the browser does not report it."
    )
    force = _make_switch_field("Force", "Takes a snapshot even if it looks truncated.")
    shift_to_now = _make_switch_field(
        "Shift to now", "Moves all times so that the last event is now."
    )
    encoding = _make_text_field("Of text files, such as cp1252. Empty: UTF-8.")
    date_order = _make_choice_field("Date order", {"dmy": "Day first", "mdy": "Month first"})
    decimal = _make_choice_field("Decimal mark", {".": "Point", ",": "Comma"})
    point_zero = _make_choice_field("Ids like 12.0", {"drop": "Mean 12", "keep": "Mean 12.0"})
    rating_scale = _make_choice_field(
        "Rating scale", {str(scale): f"0 to {scale}" for scale in RATING_SCALES}
    )
    time_zone = _make_text_field(
        "Of times without one, such as Europe/Helsinki. Empty: the site's."
    )
    renames = _make_text_field("Such as: user_id=customer, title=name", "Column mapping")

    value_map = forms.CharField(
        label="Value mapping",
        help_text="One FIELD:SOURCE=VALUE a line, such as type:saved=watch. "
        "An empty VALUE means no value.",
        max_length=10_000,
        required=False,
        widget=widgets.UnfoldAdminTextareaWidget(attrs={"rows": 3}),
    )
    # Set by console.js: a JSON object of File.lastModified, in milliseconds, by file name.
    modified_times = forms.CharField(required=False, widget=forms.HiddenInput)

    def clean_value_map(self) -> dict[str, dict[str, str]]:
        try:
            return parse_value_map(filter(str.strip, self.cleaned_data["value_map"].splitlines()))
        except DataError as error:
            raise forms.ValidationError(str(error).removeprefix("--map-value ")) from None

    def clean_modified_times(self) -> dict[str, float]:
        """Return seconds by file name. An invalid or future time is left out."""
        try:
            times = json.loads(self.cleaned_data["modified_times"])
            return {name: ms / 1000 for name, ms in times.items() if 0 < ms <= time.time() * 1000}
        except AttributeError, RecursionError, TypeError, ValueError:
            return {}

    def clean_taken_at(self) -> str:
        text = self.cleaned_data["taken_at"]
        try:
            return datetime.fromisoformat(text).isoformat() if text else ""
        except ValueError:
            raise forms.ValidationError("Write it like 2027-01-02 03:00.") from None

    def clean_encoding(self) -> str:
        try:
            return codecs.lookup(self.cleaned_data["encoding"] or "utf-8").name
        except LookupError:
            raise forms.ValidationError("There is no such encoding.") from None

    def clean_time_zone(self) -> str:
        try:
            return ZoneInfo(name).key if (name := self.cleaned_data["time_zone"]) else ""
        except KeyError, OSError, ValueError:
            raise forms.ValidationError("There is no such zone.") from None

    def clean_renames(self) -> dict[str, str]:
        pairs = [part.partition("=") for part in self.cleaned_data["renames"].split(",") if part]
        renames = {field.strip(): column.strip() for field, _, column in pairs}
        if not all(field.strip() and separator for field, separator, _ in pairs):
            raise forms.ValidationError("Write each as FIELD=COLUMN, with commas between.")
        return renames

    def build_options(self) -> UploadOptions:
        return UploadOptions(
            **{name: value for name, value in self.cleaned_data.items() if name != "tables"}
        )


def replace_flags(message: str) -> str:
    """Return `message` with the flags of `import_data` replaced by this form's labels.

    >>> replace_flags("Pass --decimal point or --decimal comma.")
    'Set “Decimal mark” to “Point” or “Decimal mark” to “Comma”.'
    """

    def describe_flag(match: re.Match[str]) -> str:
        name = (match["flag"] or "").replace("-", "_")
        name = _FIELDS_BY_FLAG.get(name, name)
        if match["quoted"] or (field := UploadForm.base_fields.get(name)) is None:
            return match[0]
        label, value = f"“{field.label or pretty_name(name)}”", match["value"]
        if value:
            choices = dict(getattr(field, "choices", ()))
            label += f" to “{choices.get(_DECIMAL_MARKS.get(value, value), value)}”"
        if verb := match["verb"]:
            new_verb = "turn on" if isinstance(field, forms.BooleanField) else "set"
            label = f"{new_verb.capitalize() if verb.istitle() else new_verb} {label}"
        return label

    return _FLAG_PATTERN.sub(describe_flag, message.replace(" (over HTTP, force)", ""))
