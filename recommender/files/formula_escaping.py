"""Escapes CSV cells that a spreadsheet would evaluate as formulas.

The escape is a leading space, which importing trims. A rejects file must also survive number and
date conversion, and so has its own escape: `rejects.csv_format.escape_cell`.
"""

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def escape_formula(cell: str) -> str:
    """Return `cell`, with a leading space if its first character could start a formula."""
    return f" {cell}" if cell.startswith(_FORMULA_PREFIXES) else cell


def build_formula_escape_sql(column: str) -> str:
    """Return a SQL expression that applies `escape_formula` to the text `column`."""
    prefixes = ", ".join(f"'{prefix}'" for prefix in _FORMULA_PREFIXES)
    return f"CASE WHEN left({column}, 1) IN ({prefixes}) THEN ' ' || {column} ELSE {column} END"
