"""Writing a command's files, all of them or none."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Output:
    """A folder, or an .h5ad whose name the other files take as a prefix."""

    path: Path
    job: str

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path.suffix == ".h5ad" else self.path

    @property
    def stem(self) -> str:
        return self.path.stem if self.path.suffix == ".h5ad" else self.job

    def check(self, inputs: Sequence[Path], parts: Sequence[str], *, overwrite: bool) -> None:
        """Fail now, not after the fit."""
        for target in (self.folder / f"{self.stem}{part}" for part in parts):
            for source in inputs:
                in_store = (
                    any((source / name).exists() for name in ("zarr.json", ".zgroup"))
                    and source.resolve() in target.resolve().parents
                )
                if in_store or (target.exists() and target.samefile(source)):
                    raise ValueError(f"The output would overwrite the input {source}. Choose another -o.")
            if target.exists() and not overwrite:
                raise FileExistsError(f"{target} exists. Choose another -o, or pass --overwrite.")
        with self._scratch():
            pass

    def _scratch(self) -> "tempfile.TemporaryDirectory[str]":
        home = next(folder for folder in (self.folder, *self.folder.resolve().parents) if folder.exists())
        if not home.is_dir():
            raise NotADirectoryError(f"{home} is a file. -o takes a folder, or a name that ends in .h5ad.")
        return tempfile.TemporaryDirectory(prefix=".ecotope-", dir=home)

    @contextmanager
    def staged(self, parts: Sequence[str]) -> Iterator[Path]:
        """A hidden folder to write in. Its files then replace the earlier ones, and the .h5ad comes last."""
        with self._scratch() as scratch:
            stage = Path(scratch, "result")
            stage.mkdir()
            yield stage
            if not self.folder.exists():
                self.folder.parent.mkdir(parents=True, exist_ok=True)
                stage.rename(self.folder)
                return
            for part in parts:
                if not (stage / f"{self.stem}{part}").exists():
                    (self.folder / f"{self.stem}{part}").unlink(missing_ok=True)
            for file in sorted(stage.iterdir(), key=lambda file: file.suffix == ".h5ad"):
                file.replace(self.folder / file.name)


def _inert(value: Any) -> Any:
    """Spreadsheets run text that starts like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and re.match(r"'*(\s*[=+@-]|[\t\r])", value) else value


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    import pandas as pd
    import pyarrow as pa
    from pyarrow import csv

    table = table if table.index.name is None else table.reset_index(allow_duplicates=True)
    columns = []
    for _, column in table.items():
        if column.dtype.kind not in "biuf":
            codes, values = pd.factorize(column)
            texts = pa.array([_inert(str(value)) for value in values], pa.string())
            columns.append(texts.take(pa.array(codes, mask=codes < 0)))
        else:
            columns.append(pa.array(column.to_numpy(), from_pandas=True))
    csv.write_csv(pa.table(columns, names=[_inert(str(name)) for name in table.columns]), path)
