"""The project as pip installs it, outside the checkout."""

import shutil
import site
import sys
import venv
from pathlib import Path

import pytest

from tests.support import ROOT, load, run


def succeed(*command, **options):
    done = run(command, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_segments_and_writes_nothing_to_itself(source, study, tmp_path):
    if source == "wheel":
        shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "*.egg-info", "build", "demo"))
        # This builds the sdist, and then the wheel from that.
        succeed(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, tmp_path / "source")
    elif not (ROOT / ".git").exists():
        pytest.skip("this is not a clone")
    target = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    venv.create(tmp_path / "env")
    python, (packages,) = tmp_path / "env/bin/python", tmp_path.glob("env/lib/*/site-packages")
    # The dependencies are borrowed. A folder on the path does not bring its editable installs with it.
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    succeed(
        python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", target, cwd=tmp_path
    )
    installed = {path: path.stat().st_mtime_ns for path in packages.rglob("*")}

    bundle = Path(succeed(python.with_name("gliomaseg"), "bundle-path"))
    assert bundle == packages / "custom_nets" / "bundle"
    if source == "wheel":
        succeed(python.with_name("gliomaseg"), "segment", study, "-o", "out", cwd=tmp_path)
    else:
        options = ("--config_file", bundle / "configs/inference.json", "--dataset_dir", study, "--output_dir", "out")
        succeed(python, "-m", "monai.bundle", "run", "inference", *options, cwd=tmp_path)
    assert load(tmp_path / "out/head/head.nii.gz").any()
    assert (tmp_path / "out/head/head.html").exists()
    assert {path: path.stat().st_mtime_ns for path in packages.rglob("*")} == installed
