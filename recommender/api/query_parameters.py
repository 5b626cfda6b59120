"""Query parameters, declared once for both parsing and the OpenAPI schema."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from typing import Any
from urllib.parse import parse_qsl

from django.http import HttpRequest
from django.utils.timezone import get_default_timezone
from drf_spectacular.utils import OpenApiExample, OpenApiParameter

from recommender.api.errors import ApiError
from recommender.files.errors import quote_value
from recommender.files.parsing.values import MICROSECONDS_PER_SECOND, ValueParser
from recommender.files.schema import ID, NUMBER

MAX_VALUE_COUNT = 1000
_MAX_ECHOED_NAME_LENGTH = 60
_BOOLEAN_BY_TEXT = {"true": True, "1": True, "false": False, "0": False}
_CACHE_BUSTER = "_"  # a parameter that some clients add
# An unescaped "+" before a time's UTC offset arrives as a space.
_SPACE_BEFORE_OFFSET = re.compile(r"(:\d\d(?:\.\d+)?) (?=\d\d(?::?\d\d)?$)")
_POSITION_PATTERN = r"^ *([+-]?[0-9]+(?:\.[0-9]+)?) *, *([+-]?[0-9]+(?:\.[0-9]+)?) *$"


@dataclass(frozen=True)
class QueryParameter:
    name: str
    description: str
    type: type = str  # a datetime is parsed to Unix seconds
    minimum: float = 0
    maximum: float = NUMBER.max_value
    max_length: int = ID.max_length
    choices: Collection[str] = ()
    is_pair: bool = False  # NAME:VALUE
    is_position: bool = False  # LAT,LON
    is_repeatable: bool = False
    keeps_spaces: bool = False  # around the value
    required: bool = False
    example: object = None

    def parse_value(self, text: str) -> Any:
        """Validate and convert one occurrence of this parameter, or raise ApiError."""
        if len(text) > self.max_length or "\0" in text:
            raise self._build_error(f"at most {self.max_length:,} characters, none of them NUL")
        if self.choices and text not in self.choices:
            raise self._build_error(f"one of {', '.join(self.choices)}")
        if self.is_pair:
            name, _, value = (part.strip() for part in text.partition(":"))
            if not name or not value:
                raise self._build_error("NAME:VALUE")
            return name, value
        if self.is_position:
            return self._parse_position(text)
        if self.type is datetime:
            return self._parse_time(text)
        if self.type is bool:
            if (flag := _BOOLEAN_BY_TEXT.get(text.lower())) is None:
                raise self._build_error("true or false")
            return flag
        return text if self.type is str else self._parse_number(text)

    def _parse_position(self, text: str) -> tuple[float, float]:
        if match := re.match(_POSITION_PATTERN, text):
            latitude, longitude = map(float, match.groups())
            if abs(latitude) <= 90 and abs(longitude) <= 180:
                return latitude, longitude
        raise self._build_error("LAT,LON in degrees, from -90 to 90 and from -180 to 180")

    def _parse_time(self, text: str) -> float:
        parser = ValueParser(time_zone=get_default_timezone())
        try:
            microseconds = parser.parse_time(_SPACE_BEFORE_OFFSET.sub(r"\1+", text))
        except ValueError as error:
            raise self._build_error("a time after 1900, such as 2027-01-31T14:05:00Z") from error
        return microseconds / MICROSECONDS_PER_SECOND

    def _parse_number(self, text: str) -> Any:
        try:
            if self.minimum <= (number := self.type(text)) <= self.maximum:
                return number
        except ValueError:
            pass
        kind = "an integer" if self.type is int else "a number"
        raise self._build_error(f"{kind} from {self.minimum:,.0f} to {self.maximum:,.0f}")

    def _build_error(self, expected: str) -> ApiError:
        return ApiError(400, f"{self.name} must be {expected}.", self.name)

    def to_openapi(self) -> OpenApiParameter:
        schema: dict[str, Any] = {"type": "string", "maxLength": self.max_length}
        if self.type is bool:
            schema = {"type": "boolean"}
        elif self.type is datetime:
            schema = {"type": "string", "format": "date-time"}
        elif self.is_position:
            schema["pattern"] = _POSITION_PATTERN
        elif self.type is not str:
            kind = "integer" if self.type is int else "number"
            schema = {"type": kind, "minimum": self.minimum, "maximum": self.maximum}
        elif self.choices:
            schema = {"type": "string", "enum": list(self.choices)}
        elif self.is_pair:
            schema["pattern"] = "^[^:]+:.+$"
        if self.is_repeatable:
            schema = {"type": "array", "items": schema, "maxItems": MAX_VALUE_COUNT}
        examples = [OpenApiExample("example", self.example)] if self.example else None
        return OpenApiParameter(
            self.name,
            schema,
            required=self.required,
            description=self.description,
            examples=examples,
        )


class QueryParser:
    def __init__(self, *parameters: QueryParameter) -> None:
        self._by_name = {parameter.name: parameter for parameter in parameters}
        self._required_names = [parameter.name for parameter in parameters if parameter.required]

    def to_openapi(self) -> list[OpenApiParameter]:
        return [parameter.to_openapi() for parameter in self._by_name.values()]

    def parse_request(self, request: HttpRequest) -> dict[str, Any]:
        """Return the parsed values of `request` by name, omitting blank ones.

        An unknown name is an error, because a misspelled filter would otherwise be ignored.
        """
        values: dict[str, Any] = {}
        for name, text in _parse_query_string(request):
            if name == _CACHE_BUSTER:
                continue
            if not (parameter := self._by_name.get(name)):
                raise self._build_unknown_name_error(name)
            if not text.strip():
                continue
            value_text = text if parameter.keeps_spaces else text.strip()
            if parameter.is_repeatable:
                values.setdefault(name, []).append(parameter.parse_value(value_text))
            elif name in values:
                raise ApiError(400, f"{name} may be given only once.", name)
            else:
                values[name] = parameter.parse_value(value_text)
        for name in self._required_names:
            if name not in values:
                raise ApiError(400, f"{name} is required.", name)
        return values

    def _build_unknown_name_error(self, name: str) -> ApiError:
        field = name[:_MAX_ECHOED_NAME_LENGTH]
        matches = get_close_matches(field, self._by_name, n=1)
        hint = f" Did you mean {matches[0]}?" if matches else ""
        return ApiError(400, f"There is no parameter {quote_value(name)}.{hint}", field)


def _parse_query_string(request: HttpRequest) -> Iterable[tuple[str, str]]:
    try:
        # WSGI decodes the raw bytes as Latin-1.
        query = request.META.get("QUERY_STRING", "").encode("latin-1").decode()
        return parse_qsl(query, errors="strict", max_num_fields=MAX_VALUE_COUNT)
    except UnicodeError as error:
        raise ApiError(400, "Parameters must be UTF-8.") from error
    except ValueError as error:
        raise ApiError(400, f"A query string holds at most {MAX_VALUE_COUNT:,} values.") from error
