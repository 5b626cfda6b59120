"""Parses and validates the fields of an options dataclass, from the environment or from JSON.

pydantic takes about 0.1 s to import, so it is imported only when there is a value to parse.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin, get_type_hints

from recommender.core.data.option_constraints import Constraint

if TYPE_CHECKING:
    from _typeshed import DataclassInstance
    from pydantic_core import ErrorDetails

PREFIX = "AUCTION_RECS_"

_RANGE_OPERATORS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}
_EXPECTED_BY_ERROR_PREFIX = {
    "int": "an integer",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "list": "a list",
    "string": "UTF-8 text",
}


class OptionError(ValueError):
    """The message is one line that names the option, the constraint and the value."""


def read_options[Options: DataclassInstance](
    options_class: type[Options], overrides: Mapping[str, object] | None = None
) -> Options:
    """Build `options_class` from the environment. Raise OptionError for an invalid value.

    The field `n_searches` takes `overrides["N_SEARCHES"]`, or else AUCTION_RECS_N_SEARCHES.
    """
    overrides = overrides or {}
    hints = {
        name.upper(): hint
        for name, hint in get_type_hints(options_class, include_extras=True).items()
        if name.upper() in overrides or PREFIX + name.upper() in os.environ
    }
    if not hints:
        return options_class()

    from pydantic import ValidationError, create_model
    from pydantic_settings import BaseSettings

    definitions: dict[str, Any] = {name: _add_text_parser(hint) for name, hint in hints.items()}
    config = {"env_prefix": PREFIX, "case_sensitive": True, "enable_decoding": False}
    model = create_model(
        options_class.__name__, __base__=BaseSettings, __cls_kwargs__=config, **definitions
    )
    try:
        parsed = model(**{name: overrides[name] for name in hints if name in overrides})  # type: ignore[arg-type]
    except ValidationError as error:
        secret_names = {field.name.upper() for field in fields(options_class) if not field.repr}
        messages = (
            PREFIX + _describe_error(details, is_secret=details["loc"][0] in secret_names)
            for details in error.errors()
        )
        raise OptionError("; ".join(messages)) from None  # the cause would print secrets
    try:
        return options_class(**{name.lower(): value for name, value in parsed})
    except ValueError as error:  # from `__post_init__`, which compares fields
        field_names = "|".join(field.name for field in fields(options_class))
        message = re.sub(rf"\b({field_names})\b", lambda name: PREFIX + name[0].upper(), str(error))
        raise OptionError(message) from error


def validate_json_options(values: object, hints: Mapping[str, Any]) -> None:
    """Raise OptionError unless `values` is a dict whose items match the type `hints`."""
    from pydantic import ValidationError, create_model

    if not isinstance(values, dict):
        raise OptionError('Expected a JSON object, such as {"n_revisits": 0}.')
    if unknown_names := [name for name in values if name not in hints]:
        raise OptionError(f"{unknown_names[0]!r} is not one of {', '.join(hints)}.")
    definitions: dict[str, Any] = {name: _add_validators(hints[name]) for name in values}
    try:
        create_model("Options", **definitions).model_validate(values, strict=True)
    except ValidationError as error:
        raise OptionError("; ".join(map(_describe_error, error.errors()))) from error


def _add_validators(hint: Any) -> Any:
    """Translate each `Constraint` in `hint` for pydantic, and exclude NaN and infinity."""
    from pydantic import AfterValidator, FiniteFloat

    base_type, *metadata = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    validators = [
        AfterValidator(partial(_check_constraint, item)) if isinstance(item, Constraint) else item
        for item in metadata
    ]
    base_type = FiniteFloat if base_type is float else base_type
    return Annotated[base_type, *validators] if validators else base_type


def _add_text_parser(hint: Any) -> Any:
    from pydantic import BeforeValidator

    if get_origin(hint) is tuple:
        item_hint = _add_validators(get_args(hint)[0])
        return Annotated[tuple[item_hint, ...], BeforeValidator(_split_list)]  # type: ignore[valid-type]
    if hint is int or get_args(hint)[:1] == (int,):
        return Annotated[_add_validators(hint), BeforeValidator(_reject_decimal_point)]
    return _add_validators(hint)


def _check_constraint(constraint: Constraint, value: str) -> str:
    if not constraint.predicate(value):
        raise ValueError(constraint.description)
    return value


def _split_list(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _reject_decimal_point(value: object) -> object:
    """pydantic reads "10.000" as 10, but many locales write ten thousand that way."""
    if isinstance(value, str) and "." in value:
        raise ValueError(_EXPECTED_BY_ERROR_PREFIX["int"])
    return value


def _describe_error(details: ErrorDetails, *, is_secret: bool = False) -> str:
    context, value = details.get("ctx", {}), repr(details["input"])
    if bound_name := next((name for name in _RANGE_OPERATORS if name in context), None):
        expected = f"{_RANGE_OPERATORS[bound_name]} {context[bound_name]:.15g}"
        value = str(details["input"]).strip()
    elif "error" in context:
        expected = str(context["error"])
    else:
        expected = _EXPECTED_BY_ERROR_PREFIX.get(details["type"].partition("_")[0], "valid")
    return f"{details['loc'][0]} must be {expected}" + ("" if is_secret else f", got {value}")
