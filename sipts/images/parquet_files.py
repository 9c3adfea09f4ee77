"""Parquet files as Hugging Face writes them: a column whose cells hold an image file's bytes."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from sipts.errors import SiptsError
from sipts.images.files import File, given_bytes, printable
from sipts.images.limits import check_expansion
from sipts.images.named_arrays import choose

ROWS = 16
"""How many are held at a time. Each may be a large photograph."""


def parquet_files(path: Path, key: str | None) -> Iterator[File]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with path.open("rb") as stream, ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False) as table:
            packed, groups = path.stat().st_size, map(table.metadata.row_group, range(table.num_row_groups))
            check_expansion(packed, sum(group.total_byte_size for group in groups))
            columns = [field.name for field in table.schema_arrow if _holds_bytes(field.type)]
            column, numbers, unpacked = choose(columns, columns, key), count(), 0
            for rows in table.iter_batches(ROWS, columns=[column], use_threads=False):
                unpacked += rows.nbytes  # A value that repeats is stored, and declared, only once.
                check_expansion(packed, unpacked)
                for cell in rows.column(0).to_pylist():
                    source = printable(f"{path}[{next(numbers)}]")
                    data = cell["bytes"] if isinstance(cell, dict) else cell
                    # A cell may name a file instead. It is not followed, as the table may be a stranger's.
                    yield given_bytes(source, data) if data else File(source, error="holds no bytes", wanted=True)
    except pyarrow.ArrowException as error:
        raise SiptsError("is not a Parquet file, or is damaged or cut short") from error


def _holds_bytes(kind: Any) -> bool:
    from pyarrow import types

    if types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind)
