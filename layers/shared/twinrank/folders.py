"""The `folders` operation: what the command line must know to give files the same names each time.

One catalog row maps the label of each folder indexed so far to where it is.
"""

from pydantic import Field

from twinrank.catalog import Catalog
from twinrank.contract import Id, parse
from twinrank.errors import Misconfigured
from twinrank.models import Json
from twinrank.ports import Table
from twinrank.profiles import Strict

KEY = "folders"
VERSION = 1
MAX_IDS = 2000


class Folder(Strict):
    path: str
    whole: bool  # else only files directly in it were named, and its subfolders are not its own


class FoldersRequest(Strict):
    expected: dict[str, Folder] = Field({})
    folders: dict[str, Folder] | None = None
    ids: list[Id] = Field([], max_length=MAX_IDS)


def register(table: Table, payload: Json) -> Json:
    """Store `folders` if `expected` is what is stored. Returns what is stored, and who holds `ids`."""
    request = parse(FoldersRequest, payload)
    wanted, catalog = request.model_dump(), Catalog(table)

    def edit(row: Json) -> Json:
        if row and row.get("version") != VERSION:
            raise Misconfigured(f"the list of folders has format version {row.get('version')}, not {VERSION}")
        if wanted["folders"] is None or row.get("folders", {}) != wanted["expected"]:
            return row
        return {"version": VERSION, "folders": wanted["folders"]}

    rows = catalog.rows(request.ids)
    return {
        "folders": catalog.update(KEY, edit).get("folders", {}),
        "holders": {name: [claim.holder for claim in row.claims] for name, row in rows.items() if row.claims},
    }
