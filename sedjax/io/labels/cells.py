"""How any label or file name fits into one cell, and comes back out the same."""

import re

# A spreadsheet runs these as formulas. AudioSet's names, such as `-0RW_30.wav`, can call
# nothing, and other tools have to match them, so they stay as they are.
_FORMULA = re.compile(r"'*(?:[=+@]|-(?![\w.-]*\Z))")
_OUTER_SPACE = re.compile(r"\A[ \t\r\n]|[ \t\r\n]\Z")
_NEEDS_QUOTES = re.compile(r'[\t\r\n"]')
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')

_BREAKS_TO_SYMBOLS = str.maketrans("\t\r\n", "␉␍␊")
_TO_SYMBOLS = str.maketrans(" \t\r\n", "␠␉␍␊")
_FROM_SYMBOLS = str.maketrans("␠␉␍␊", " \t\r\n")


def table_cell(text: str) -> str:
    """For a reader that knows CSV quoting."""
    text = _keep_outer_space(as_spreadsheet_text(text))
    return _quote(text) if _NEEDS_QUOTES.search(text) else text


def plain_cell(text: str) -> str:
    """For Audacity and Raven, which end a cell at any tab or line break, quoted or not."""
    text = _keep_outer_space(text).translate(_BREAKS_TO_SYMBOLS)
    return _quote(text) if text.startswith('"') else text


def as_spreadsheet_text(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def restore(cells: list[str]) -> list[str]:
    """Undo what the functions above do to a column, quotes aside."""
    if (text := "".join(cells)).isascii() and "'" not in text:
        return cells
    suspects = (cell for cell in set(cells) if not cell.isascii() or cell.startswith("'"))
    restored = {cell: _restore(cell) for cell in suspects}
    return list(map(restored.get, cells, cells)) if restored else cells


def unquote(cell: str) -> str:
    quoted = cell.startswith('"') and _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


def _restore(cell: str) -> str:
    text = cell.translate(_FROM_SYMBOLS)
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _keep_outer_space(text: str) -> str:
    """Readers trim cells, as people leave stray spaces in them."""
    return _OUTER_SPACE.sub(lambda space: space[0].translate(_TO_SYMBOLS), text)


def _quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
