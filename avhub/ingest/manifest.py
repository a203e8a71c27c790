"""Maps the rows of a manifest to input entries."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urljoin

from pydantic import JsonValue
from pydantic_core import from_json, to_json

from avdc_schema import Split
from avdc_schema.errors import InputError
from avdc_schema.support.text_io import list_path_variants
from avhub.file_identity import has_video_suffix, is_url, to_display_path
from avhub.ingest.entry import InputEntry
from avhub.ingest.published_rows import PublishedRow, RowTranslator
from avhub.ingest.time_ranges import find_range_columns, parse_range
from avhub.ingest.video_pages import to_youtube_url
from avhub.media_jobs.download import download_url, get_file_name, get_public_url, is_http_url
from avhub.media_jobs.split import InputPart
from avhub.tabular import PATH_COLUMNS, CommentRow, Row, create_missing_path_column_error, read_rows

_SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Case-sensitive: these are the spellings that tools write for a missing value, while "Nan" is a name.
_MISSING_VALUES = {"", "n/a", "N/A", "#N/A", "#n/a", "null", "NULL", "none", "None", "NONE", "nan", "NaN", "<NA>", "-"}
_MAX_NESTING_DEPTH = 32


def read_manifest(location: str, notes: list[str]) -> list[InputEntry]:
    """Return an entry for each row; that of an invalid row has a `problem`. Raise `InputError` for an invalid file.

    Append a message to `notes` for content that is ignored.
    """
    name = to_display_path(get_file_name(location))
    rows, translator = list[Row](), RowTranslator(location)
    for row_label, row in _load_rows(location, name):
        if _exceeds_nesting_depth(row):
            raise InputError(f"{name} {row_label}: a value is nested more than {_MAX_NESTING_DEPTH} levels deep.")
        if isinstance(row, CommentRow) and not _is_file_name(row, location):
            if any(has_video_suffix(str(cell).strip()) for cell in row.values()):
                notes.append(f'{name} {row_label}: skipped as a comment, since it starts with "#".')
        elif any(_get_cell_text(cell) for cell in row.values()):
            rows += ((row_label, translated) for translated in translator.translate_row(row))
    if rows and not any(column in row for _, row in rows for column in PATH_COLUMNS):
        raise create_missing_path_column_error(name)
    range_columns = find_range_columns(rows, name)
    groups = {cell.strip() for _, row in rows if isinstance(cell := row.get("group"), str)}
    notes += [
        f'{name}: the group "{group}" is read as an empty cell.' for group in sorted(groups & _MISSING_VALUES) if group
    ]
    return [_parse_entry(location, name, row_label, row, range_columns) for row_label, row in rows]


def _exceeds_nesting_depth(row: Mapping[str, object]) -> bool:
    values = list(row.values())
    for _ in range(_MAX_NESTING_DEPTH):
        containers = [value for value in values if isinstance(value, dict | list)]
        if not containers:
            return False
        values = [child for value in containers for child in (value.values() if isinstance(value, dict) else value)]
    return True


def _is_file_name(row: CommentRow, manifest: str) -> bool:
    paths = (str(row.get(column, "")).strip() for column in PATH_COLUMNS)
    return not is_url(manifest) and any(
        path[:1] == "#" and os.path.isfile(_resolve_location(path, manifest)) for path in paths
    )


def parse_split(text: str | None) -> Split | None:
    if text is not None and text.casefold() not in _SPLIT_NAMES:
        raise InputError(f'"{text}" is not a split. Write train, validation or test, or leave it empty.')
    return None if text is None else _SPLIT_NAMES[text.casefold()]


def _load_rows(location: str, name: str) -> list[Row]:
    if not is_url(location):
        return read_rows(Path(location), name)
    with TemporaryDirectory() as directory:
        try:
            download_url(location, Path(directory, "manifest"))
        except InputError as error:
            raise InputError(f"{name}: {error}.") from error
        return read_rows(Path(directory, "manifest"), name)


def _parse_entry(
    manifest: str, name: str, row_label: str, row: Mapping[str, object], range_columns: set[str]
) -> InputEntry:
    column = next((column for column in PATH_COLUMNS if _get_cell_text(row.get(column))), None)
    location, part = f"{manifest} {row_label}", InputPart()
    try:
        part = InputPart(None, *parse_range({key: _get_cell_text(row.get(key)) for key in sorted(range_columns)}))
        if column is None:
            raise InputError("the row names no video. Fill in its path or remove the row.")
        path_text = str(_get_cell_text(row[column]))
        location = to_youtube_url(path_text) if column == "youtube_id" else _resolve_location(path_text, manifest)
        if not is_url(location) and not os.path.isfile(location):
            hint = "" if Path(path_text).is_absolute() else f" (relative to {name})"
            raise InputError(f'"{path_text}" not found{hint}. Fix the path or remove the row.')
        split = parse_split(_get_cell_text(row.get("split")))
        for key in ("id", "url", "license", "licence", "group"):
            if isinstance(row.get(key), dict | list):
                raise InputError(f"{key} must be a string or a number, not a list or an object.")
    except InputError as error:
        return InputEntry(location=location, origin=manifest, part=part, problem=f"{name} {row_label}: {error}")
    url = _get_cell_text(row.get("url"))
    columns = {key: _sanitize_cell(cell) for key, cell in row.items() if key != column and key not in range_columns}
    if "licence" in columns:
        columns.setdefault("license", columns.pop("licence"))
    return InputEntry(
        location=location,
        origin=manifest,
        id=_get_cell_text(row.get("id")),
        url=get_public_url(f"https://{url}" if url.startswith("www.") else url) if url else None,
        license=_get_cell_text(row.get("license")) or _get_cell_text(row.get("licence")),
        split=split,
        group=_get_cell_text(row.get("group")),
        columns=columns,
        part=part,
        may_be_precut=isinstance(row, PublishedRow),
    )


def _resolve_location(path_text: str, manifest: str) -> str:
    if is_url(manifest):
        if is_url(path_text) and get_public_url(path_text) is None:
            raise InputError("a manifest that is fetched from a URL may not name files on this machine.")
        if is_url(path_text):
            return path_text
        path_text = path_text.replace("\\", "/")
        return urljoin(manifest, path_text) if is_http_url(manifest) else f"{manifest.rpartition('/')[0]}/{path_text}"
    if is_url(path_text):
        return path_text
    # String operations, because `pathlib` would double the time to read a large manifest.
    directory = os.path.dirname(manifest)
    paths = [os.path.abspath(os.path.join(directory, spelling)) for spelling in list_path_variants(path_text)]
    return next((path for path in paths if os.path.isfile(path)), paths[0])


def _get_cell_text(cell: object) -> str | None:
    """Return `cell` as text, or None if it is empty. `007` stays as written, and the float `7.0` becomes `7`."""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = "" if cell is None else str(cell).replace("\0", "").strip().encode(errors="replace").decode()
    return None if text in _MISSING_VALUES else text


def _sanitize_cell(cell: object) -> JsonValue:
    """Convert `cell` to a JSON value, and strip credentials from the URLs in it."""
    if isinstance(cell, str):
        text = cell.strip().encode(errors="replace").decode()
        return (get_public_url(text) if is_url(text) and " " not in text else text) or None
    if isinstance(cell, dict):
        return {str(_sanitize_cell(str(key))): _sanitize_cell(value) for key, value in cell.items()}
    if isinstance(cell, list):
        return [_sanitize_cell(value) for value in cell]
    value: JsonValue = from_json(to_json(cell, bytes_mode="base64", inf_nan_mode="null", fallback=str))
    return value
