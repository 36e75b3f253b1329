"""The one folder in which a page may name files."""

import contextlib
import os
import re
from pathlib import Path

from khepera.api.outputs import unused_paths
from khepera.errors import FileError
from khepera.files import FilePath, kind_of, make_folder

_PLAIN = re.compile(r"\w[\w .,()+-]*")
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?", re.IGNORECASE)  # on Windows, in any folder
_MOST_LISTED = 30


class Folder:
    def __init__(self, path: FilePath) -> None:
        self.path = make_folder(path).resolve()
        self.recorded: tuple[str, ...] = ()  # the logs of this session, which the page offers for training

    def file(self, name: str, ending: str) -> Path:
        """A link is refused, since it could lead out of the folder."""
        path = self.path / (name if name.endswith(ending) else name + ending)
        if not _PLAIN.fullmatch(name) or _DEVICE.fullmatch(name) or os.path.islink(path):
            raise FileError(f"The page only uses plain files in {self.path}. Give a name such as table{ending}.")
        return path

    def listing(self) -> dict[str, object]:
        """The newest logs, and names that would replace nothing."""
        ages = {}
        for path in self.path.glob("*.log"):
            with contextlib.suppress(OSError, FileError):
                if self.file(path.name, ".log").is_file() and kind_of(path) == "log":
                    ages[path.name] = -path.stat().st_mtime
        logs = sorted(ages, key=ages.__getitem__)[:_MOST_LISTED]
        names = {kind: unused_paths(self.path, f"table.{kind}")[0].name for kind in ("log", "policy")}
        return {"path": str(self.path), "logs": logs, "free": names, "recorded": self.recorded}
