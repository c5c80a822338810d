"""What ``python -m monai.bundle`` needs to behave like the console command."""

import io
import logging
import sys
import warnings
from collections.abc import Sequence
from types import TracebackType

from custom_nets.core.errors import InputError, explain
from custom_nets.core.memory import keep_freed_memory

_BUNDLE_FLAGS = ("run_id", "init_id", "final_id", "meta_file", "config_file", "logging_file", "tracking", "args_file")


def tune_process() -> None:
    """Settings of the whole process, which only a command may change."""
    keep_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A case's name may have letters that the console lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Real archives break the standard in harmless ways, and these libraries remark on each file.
    warnings.filterwarnings("ignore", module="pydicom|highdicom")
    logging.getLogger("pydicom").propagate = logging.getLogger("highdicom").propagate = False
    # The brain extraction loads deepbet's networks this way, and the user can do nothing about it.
    warnings.filterwarnings("ignore", "`torch.jit.load` is not supported", FutureWarning)


def prepare_bundle_command() -> None:
    """Under ``python -m monai.bundle``: report bad input in one line, and refuse flags that it would ignore."""
    if getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", None) != "monai.bundle.__main__":
        return
    tune_process()
    sys.excepthook = _report
    _check_flags(sys.argv[1:])


def _report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if cause := explain(error):
        print(cause.report(), file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)


def _check_flags(words: Sequence[str]) -> None:
    from fire.parser import DefaultParseValue
    from monai.bundle import ConfigParser

    flags = {}
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            flags[name.replace("-", "_")] = value if equals else following
    if "config_file" not in flags:
        return
    known = {*ConfigParser.load_config_files(DefaultParseValue(flags["config_file"])), *_BUNDLE_FLAGS}
    for name, value in flags.items():
        if name.replace("::", "#").split("#")[0] not in known:
            raise InputError(f"there is no option --{name}; the options are the config file's top-level keys")
        if "#" in value and not value.startswith(("$", "@", "%", "[", "{")):
            raise InputError(f"MONAI would misread the # in --{name} {value}; use the gliomaseg command for this path")
