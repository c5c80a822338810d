"""Walking a tree of folders."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

# Marks the folder in which studies are staged for MONAI Label.
WORKSPACE_INDEX = "gliomaseg-workspace.json"


def walk(root: Path, unreachable: Callable[[Path, str], object], skip_our_output: bool = True) -> Iterator[Path]:
    """Every file at or below ``root``, sorted. Hidden files are left out, and a linked folder is entered once.

    Args:
        unreachable: called with each dangling link and each folder that cannot be listed, and with the reason.
    """

    def unlisted(error: OSError) -> None:
        unreachable(Path(error.filename), f"cannot list the folder ({error.strerror}); check its path and permissions")

    if root.is_file():
        yield root
        return
    entered = set()
    for folder, subfolders, names in os.walk(root, onerror=unlisted, followlinks=True):
        real, case = os.path.realpath(folder), os.path.basename(folder)
        ours = {f"{case}.json", f"{case}_unc_whole.nii.gz"} <= set(names) or WORKSPACE_INDEX in names
        if real in entered or (skip_our_output and ours):
            subfolders.clear()
            continue
        entered.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
        for path in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            if os.path.isfile(path):
                yield path
            elif not os.path.exists(path):
                unreachable(path, "cannot follow a dangling link; mount its target, or remove it")


def starts_like_dicom(start: bytes) -> bool:
    """From a file's first 132 bytes. Old archives leave out the preamble, and start with the tags of group 2 or 8."""
    return start[128:132] == b"DICM" or start[:2] in (b"\x02\0", b"\x08\0")
