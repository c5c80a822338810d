"""Where the bundle's own files are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the bundle inside the package; a checkout has it beside the package.
BUNDLE_ROOT = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parent / "bundle"
CONFIGS = BUNDLE_ROOT / "configs"
