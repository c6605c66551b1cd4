"""Writing a file so that a failure leaves the earlier one."""

import os
import shutil
import stat
import uuid
from pathlib import Path

_MAY_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH  # root may write without any of them


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, never a part."""
    path = path.resolve()  # write through a symbolic link, not over it
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: create the folder {path.parent} first.")
    if path.is_dir():
        raise IsADirectoryError(f"Cannot save to {path}, which is a folder. Name a file in it.")
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot save to {path}, which is no plain file. Open it, and pass that.")
    if path.exists() and not (path.stat().st_mode & _MAY_WRITE and os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot save to {path}, which is read-only.")
    draft = path.with_name(f".rareclass-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if path.is_file():
                shutil.copymode(path, draft)  # a private model stays private
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
