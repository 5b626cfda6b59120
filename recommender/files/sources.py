"""Opens a reader for each input file, and streams its validated rows."""

import lzma
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa

from recommender.files.dialect import Dialect
from recommender.files.errors import DataError, quote_value
from recommender.files.parsing.currencies import CurrencyChecker
from recommender.files.parsing.embeddings import EmbeddingDimension
from recommender.files.parsing.headers import list_schemas_in_name
from recommender.files.parsing.partitions import parse_partitions
from recommender.files.parsing.preprocessing import preprocess_batch
from recommender.files.parsing.ratings import RatingScale
from recommender.files.parsing.raw_batch import RawBatch
from recommender.files.parsing.synonyms import normalize_name
from recommender.files.parsing.validation import ValidationContext, validate_batch
from recommender.files.parsing.values import ValueParser
from recommender.files.readers.delimited import DelimitedReader
from recommender.files.readers.discovery import (
    DELIMITED_SUFFIXES,
    JSON_SUFFIXES,
    SUPPORTED_SUFFIXES,
    WORKBOOK_SUFFIXES,
    find_table_files,
)
from recommender.files.readers.json_lines import JsonLinesReader
from recommender.files.readers.parquet import ParquetReader
from recommender.files.readers.reader_subprocess import ReaderSubprocess
from recommender.files.readers.streams import get_format_suffix, select_encoding
from recommender.files.readers.workbook import SheetReader, open_sheets
from recommender.files.rejection import RejectionHandler
from recommender.files.rejects.cell_formatting import attach_dialect
from recommender.files.rejects.reader import RejectsReader, open_rejects_readers
from recommender.files.schema import (
    DATA_FIELDS,
    FEED_FIELDS,
    REJECTS,
    SCHEMAS,
    TableSchema,
    ValueMap,
)
from recommender.options import IngestOptions

FileReader = DelimitedReader | JsonLinesReader | ParquetReader | SheetReader
Source = FileReader | RejectsReader


@dataclass(frozen=True)
class ReadOptions:
    zone: tzinfo = UTC  # of times written without one
    encoding: str = "utf-8"
    date_order: str | None = None  # "dmy" or "mdy"
    decimal: str | None = None  # "." or ","
    point_zero: str | None = None  # "drop" or "keep" the suffix of ids such as 12.0
    renames: Mapping[str, str] = field(default_factory=dict)  # FIELD or TABLE.FIELD -> column
    value_map: ValueMap = field(default_factory=dict)  # field -> source value -> value
    rating_scale: int | None = None  # the highest seller_rating; inferred if None
    embedding_dimension: int | None = None  # of the stored embeddings; inferred if None
    clock_skew: float = ValidationContext.clock_skew
    unpack_megabytes: int = IngestOptions.unpack_megabytes
    on_dialect: Callable[[str, Dialect], None] | None = None  # called with each batch's file


@dataclass(frozen=True)
class UnitState:
    """The currency, rating scale and embedding dimension that the sources of one import share."""

    currencies: CurrencyChecker = field(default_factory=CurrencyChecker)
    rating_scale: RatingScale = field(default_factory=RatingScale)
    embedding_dimension: EmbeddingDimension = field(default_factory=EmbeddingDimension)


def open_sources(paths: Iterable[Path], options: ReadOptions) -> list[Source]:
    """Return a reader for each table in `paths`, which are files or directories.

    Every header is read here, so that an invalid file raises DataError before any row is loaded.
    """
    _validate_encoding(options.encoding)
    sources: list[Source] = []
    subprocess = ReaderSubprocess(options.unpack_megabytes)
    for path in paths:
        if not path.exists():
            raise DataError(f"{path} does not exist.")
        files = (
            find_table_files(path) if path.is_dir() else [(path, list_schemas_in_name(path.name))]
        )
        for file, named_schemas in files:
            with _translate_read_errors(file, options):
                for reader in _open_readers(file, named_schemas, options, subprocess):
                    is_rejects_file = reader.header.schema is REJECTS
                    sources += open_rejects_readers(reader) if is_rejects_file else [reader]
    _validate_renames(options.renames, sources)
    return sources


def open_table(path: Path, schema: TableSchema, options: ReadOptions) -> list[Source]:
    """Return the readers of the file `path`, which holds `schema` whatever its name."""
    _validate_encoding(options.encoding)
    if not path.is_file():
        raise DataError(f"{path} is not a file.")
    with _translate_read_errors(path, options):
        readers = _open_readers(path, [schema], options, ReaderSubprocess(options.unpack_megabytes))
    sources: list[Source] = [reader for reader in readers if reader.header.schema is schema]
    if not sources:
        raise DataError(f"{path} has no table of {schema.name}.")
    _validate_renames(options.renames, sources)
    return sources


def _validate_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)  # unlike codecs.lookup, this fails for binary codecs
    except LookupError as error:
        raise DataError(f"--encoding: {error}") from error


def _validate_renames(renames: Mapping[str, str], sources: list[Source]) -> None:
    # The columns of a rejects file are mapped already, so it lacks the source's names.
    has_rejects_file = any(isinstance(source, RejectsReader) for source in sources)
    columns = {
        normalize_name(name)
        for source in sources
        for name in (*source.header.column_names, *parse_partitions(source.path))
    }
    fields = {*DATA_FIELDS, *FEED_FIELDS}
    fields.update(f"{schema.name}.{name}" for schema in SCHEMAS for name in schema.input_fields)
    for name, column in renames.items():
        if name not in fields:
            raise DataError(f"--map: no table has a field {quote_value(name)}.")
        if column and normalize_name(column) not in columns and not has_rejects_file:
            raise DataError(f"--map: no file has a column {quote_value(column)}.")


def iter_valid_rows(
    source: Source, options: ReadOptions, now: int, reject: RejectionHandler, units: UnitState
) -> Iterator[pa.Table]:
    """Yield the valid rows of `source` in batches, and pass each invalid row to `reject`.

    `now` is in microseconds. `units` is shared by all the sources of an import.
    """
    for dialect, parser, batch in _iter_batches(source, options):
        context = ValidationContext(
            parser,
            now,
            options.clock_skew,
            str(source.path),
            units.currencies,
            units.embedding_dimension,
        )
        stated_scale = dialect.rating_scale
        rating_scale = RatingScale(stated_scale) if stated_scale else units.rating_scale
        table, rejections = validate_batch(
            source.header.schema,
            preprocess_batch(batch, source.header, dialect, context, rating_scale),
            context,
        )
        inferred_dialect = replace(
            dialect,
            date_order=parser.date_order,
            decimal=parser.decimal,
            rating_scale=stated_scale or rating_scale.inferred,
        )
        if options.on_dialect:
            options.on_dialect(context.file, inferred_dialect)
        for rejection in attach_dialect(rejections, batch, inferred_dialect):
            reject(rejection)
        if len(table):
            yield table


def _iter_batches(
    source: Source, options: ReadOptions
) -> Iterator[tuple[Dialect, ValueParser, RawBatch]]:
    with _translate_read_errors(source.path, options):
        if isinstance(source, RejectsReader):
            for stored_dialect, batch in source.iter_batches():
                dialect = _merge_options(stored_dialect, options)
                yield dialect, _build_value_parser(dialect, ZoneInfo(dialect.time_zone)), batch
        else:
            dialect = _build_dialect(source, options)
            parser = _build_value_parser(dialect, options.zone)
            yield from ((dialect, parser, batch) for batch in source)


def _build_dialect(source: FileReader, options: ReadOptions) -> Dialect:
    header = source.header
    fields = {index: name for name, index in header.column_indexes.items()}
    is_delimited = isinstance(source, DelimitedReader)
    indexes = range(len(header.column_names)) if is_delimited else sorted(fields)
    return Dialect(
        header.schema.name,
        columns=[fields.get(index, "") for index in indexes],
        renames=options.renames if isinstance(source, JsonLinesReader) else {},
        delimiter=source.delimiter if isinstance(source, DelimitedReader) else "",
        time_zone=str(options.zone),
        date_order=options.date_order,
        decimal="." if isinstance(source, ParquetReader) else options.decimal,
        point_zero=options.point_zero,
        value_map=options.value_map,
        rating_scale=options.rating_scale,
        has_native_nulls=isinstance(source, JsonLinesReader | ParquetReader),
    )


def _merge_options(dialect: Dialect, options: ReadOptions) -> Dialect:
    """Add the value mappings of `options` to a stored `dialect`, and fill its unset options."""
    return replace(
        dialect,
        date_order=dialect.date_order or options.date_order,
        decimal=dialect.decimal or options.decimal,
        rating_scale=dialect.rating_scale or options.rating_scale,
        # Without the option, the source's ids were read as written.
        point_zero=dialect.point_zero or "keep",
        value_map={
            name: {**dialect.value_map.get(name, {}), **options.value_map.get(name, {})}
            for name in {**dialect.value_map, **options.value_map}
        },
    )


def _build_value_parser(dialect: Dialect, time_zone: tzinfo) -> ValueParser:
    return ValueParser(
        time_zone=time_zone,
        date_order=dialect.date_order,
        decimal=dialect.decimal,
        point_zero=dialect.point_zero,
        point_is_decimal=dialect.delimiter != ";",
    )


def _open_readers(
    path: Path,
    named_schemas: Sequence[TableSchema],
    options: ReadOptions,
    subprocess: ReaderSubprocess,
) -> list[FileReader]:
    suffix = get_format_suffix(path)
    renames = options.renames
    if suffix in DELIMITED_SUFFIXES:
        return [
            DelimitedReader.open(
                path, select_encoding(path, options.encoding), named_schemas, renames
            )
        ]
    if suffix in JSON_SUFFIXES:
        return [
            JsonLinesReader.open(
                path, select_encoding(path, options.encoding), named_schemas, renames
            )
        ]
    if suffix == ".parquet":
        return [ParquetReader.open(path, named_schemas, renames, subprocess)]
    if suffix in WORKBOOK_SUFFIXES:
        return [*open_sheets(path, named_schemas, renames, subprocess)]
    raise DataError(
        f"{path} has an unsupported format. Save it as one of {' '.join(SUPPORTED_SUFFIXES)}."
    )


@contextmanager
def _translate_read_errors(path: Path, options: ReadOptions) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {options.encoding} text. Pass its --encoding, such as cp1252 "
            '(Excel\'s "CSV"), cp1251, shift_jis or utf-16-le.'
        ) from error
    except (OSError, EOFError, lzma.LZMAError, pa.ArrowException) as error:
        raise DataError(f"{path} cannot be read: {error}") from error
