"""openpyxl's reader, corrected where it would lose text, formulas or sheets."""

from functools import partial
from pathlib import Path
from typing import Any

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet import _read_only
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from recommender.files.errors import DataError, UncachedFormula

_STRICT_NAMESPACE = b"http://purl.oclc.org/ooxml/spreadsheetml/main"
_MAX_WORKBOOK_PART_BYTES = 1 << 20


class _FormulaCheckingParser(WorkSheetParser):  # type: ignore[misc]  # openpyxl is untyped
    def __init__(self, *args: Any, is_uncalculated: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # XlsxWriter stores 0 as the result of each formula.
        self._placeholders = (None, 0) if is_uncalculated else (None,)

    def parse_row(self, row: Any) -> tuple[int, list[dict[str, Any]]]:
        """Mark each formula without a cached value, which the base class returns as blank."""
        row_number, cells = super().parse_row(row)
        for cell, element in zip(cells, row, strict=True):
            if cell["value"] in self._placeholders and element.find(FORMULA_TAG) is not None:
                is_empty_text = element.get("t") == "str" and element.find(VALUE_TAG) is not None
                cell["value"] = None if is_empty_text else UncachedFormula()
        return row_number, cells


class PatchedExcelReader(ExcelReader):  # type: ignore[misc]  # openpyxl is untyped
    def __init__(self, path: Path) -> None:
        super().__init__(path, read_only=True, data_only=True, keep_links=False)
        self._path = path

    def load_workbook(self) -> Any:
        self.read()
        return self.wb

    def read_workbook(self) -> None:
        """Refuse Strict Open XML, in which openpyxl finds no sheets, and check formulas."""
        xml = b""
        if "xl/workbook.xml" in self.valid_files:
            with self.archive.open("xl/workbook.xml") as part:
                xml = part.read(_MAX_WORKBOOK_PART_BYTES)
        if _STRICT_NAMESPACE in xml:
            raise DataError(
                f"{self._path} is a Strict Open XML spreadsheet. "
                'Save it as "Excel Workbook (.xlsx)" or as CSV.'
            )
        # openpyxl has no parameter for the parser, and reports fullCalcOnLoad even if it is absent.
        _read_only.WorkSheetParser = partial(
            _FormulaCheckingParser, is_uncalculated=b'fullCalcOnLoad="1"' in xml
        )
        super().read_workbook()

    def read_strings(self) -> None:
        """Keep `_x005F_`, the escaped underscore, which the base class strips."""
        if (entry := self.package.find(SHARED_STRINGS)) is None:
            return
        with self.archive.open(entry.PartName[1:]) as part:
            for _, node in iterparse(part):
                if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                    self.shared_strings.append(Text.from_tree(node).content)
                    node.clear()
