"""Excel and OpenDocument workbooks."""

import zipfile
from io import BytesIO
from typing import Any

from heldout.errors import InputError, require
from heldout.tables.columns import Request
from heldout.tables.header import find_header, find_shape
from heldout.tables.opening import LARGEST_DOCUMENT, Stream, check_size
from heldout.tables.table import Piece, Table, assemble


def read_workbook(stream: Stream, request: Request) -> Table:
    """The one sheet that has the columns."""
    sheets = _sheets(stream)
    headed = [name for name, grid in sheets.items() if find_header(grid, "", request)]
    names = headed or [name for name, grid in sheets.items() if grid][:1]
    if len(names) > 1:
        raise InputError(
            f"{request.label} has such a table on several sheets: {', '.join(names)}. Keep one, or "
            "pass the DataFrame that pandas.read_excel gives for the sheet you mean."
        )
    grid = sheets[names[0]] if names else []
    shape = find_shape({"": grid}, request)
    rows = grid[shape.start :]
    cells = [[_cell(row[pick.place]) for row in rows] for pick in shape.picks]
    return assemble(
        request,
        [Piece(shape.picks, cells, len(rows))],
        lambda piece: piece,
        unit="row",
        first=shape.start + 1,
        headers=shape.headers,
        layout=shape.layout,
        typed=True,
    )


def _sheets(stream: Stream) -> dict[str, list[list[Any]]]:
    content = stream.whole()
    if zipfile.is_zipfile(BytesIO(content)):
        with zipfile.ZipFile(BytesIO(content)) as archive:
            members = archive.infolist()
        if not any(member.filename in ("[Content_Types].xml", "mimetype") for member in members):
            raise InputError(
                f"{stream.path} is a zip archive. Unpack it, and give the table in it."
            )
        check_size(stream.path, len(content), sum(m.file_size for m in members), LARGEST_DOCUMENT)
    calamine = require("python_calamine", "excel")
    try:
        book = calamine.CalamineWorkbook.from_filelike(BytesIO(content))
        return {
            sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for sheet in book.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
        }
    except calamine.CalamineError as error:
        raise InputError(f"{stream.path} is a damaged or locked workbook: {error}.") from error


def _cell(value: Any) -> Any:
    # A spreadsheet has only floats, and keeps 15 digits of them.
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    return None if value == "" else value
