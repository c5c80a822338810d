"""From what a user points at to a cohort of studies with unique names."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from custom_nets.core.errors import InputError
from custom_nets.core.options import PathLike, user_path
from custom_nets.core.sequences import SEQUENCES, parse_sequences, takes_available, wanted_sequences
from custom_nets.studies.finding.case_list import listed_study, read_rows
from custom_nets.studies.finding.corrections import corrected_studies, read_summaries
from custom_nets.studies.finding.folders import group_files, stacked_study
from custom_nets.studies.finding.names import IMAGE_SUFFIX, VISIT, parse_name, patient_of
from custom_nets.studies.finding.tree import walk
from custom_nets.studies.finding.unused import ARCHIVE, NAMING, OTHER_FORMAT, is_dicom, unused_folders
from custom_nets.studies.study import Source, Study

_MOST_VISITS = 8


class NoStudies(InputError):
    """Nothing there is named like a study."""


def find_studies(
    dataset_dir: PathLike | None,
    sequences: str | Iterable[str] | None = None,
    channel_order: str | Iterable[str] | None = None,
    files: Mapping[str, PathLike | None] | None = None,
) -> list[Study]:
    """The studies in a folder tree, a CSV list or one 4D file, or the one study that ``files`` make up.

    A folder whose images make no study is returned as a study with a ``problem``. Of an output folder, the corrected
    results are returned.

    Args:
        sequences: those to use, by default all four. A study that lacks one has a ``problem``, unless this is
            ``"available"``.
        channel_order: the sequences in numbered files or a 4D file, where there is no dataset.json.
        files: the file of each sequence, in place of ``dataset_dir``.
    """
    wanted = wanted_sequences(sequences)
    order = parse_channel_order(channel_order)
    named = {name: user_path(path, f"--{name.lower()}") for name, path in (files or {}).items() if path is not None}
    if named and dataset_dir is not None:
        raise InputError("give either a folder of studies or one file for each sequence, not both")
    studies = [_named_study(named)] if named else _studies_at(user_path(dataset_dir, "--dataset_dir"), order)
    return [restrict_sequences(study, wanted, takes_available(sequences)) for study in studies]


def parse_channel_order(option: str | Iterable[str] | None) -> tuple[str, ...] | None:
    return None if option is None else parse_sequences(option, "--channel_order")


def refuse_shared_names(studies: Iterable[Study], case_list: Path) -> None:
    if twice := _shared_names(studies):
        raise InputError(f"{case_list} lists {min(twice)!r} twice; give each case its own name")


def _studies_at(root: Path, order: tuple[str, ...] | None) -> list[Study]:
    if root.is_dir():
        studies = _studies_below(root, order)
    elif not root.exists():
        raise InputError(f"{root} does not exist; give a folder of studies or a CSV list")
    elif root.suffix.lower() == ".zip":
        raise NoStudies(f"{root} is an archive; unpack it, or if it holds DICOM add --raw")
    elif IMAGE_SUFFIX.search(root.name):
        studies = [stacked_study(root, order)]
    else:
        studies = [listed_study(row, order) for row in read_rows(root)]
        refuse_shared_names(studies, root)
    if not studies:
        raise NoStudies(f"no studies in {root}; {NAMING}, or for DICOM add --raw")
    return studies


def _studies_below(root: Path, order: tuple[str, ...] | None) -> list[Study]:
    unreachable: dict[Path, str] = {}
    paths = list(walk(root, unreachable.__setitem__))
    others = [p for p in paths if not _is_image(p) and (ARCHIVE.search(p.name) or is_dicom(p))]
    # A dangling link that is named like an image is its own study's error.
    links = [path for path in unreachable if _is_image(path)]
    studies, problems = studies_among([*filter(_is_image, paths), *links], root, order, others)
    problems |= {path: f"{path}: {reason}" for path, reason in unreachable.items() if path not in links}
    if not studies and (summaries := read_summaries(root)) and not (studies := corrected_studies(summaries)):
        raise NoStudies(f"{root} holds results, but none is corrected; edit or save again their <case>.nii.gz")
    if not studies and problems:
        raise NoStudies("\n".join(f"no studies in {root}: {problem}" for problem in problems.values()))
    return studies + as_failures(problems, root, studies)


def _is_image(path: Path) -> bool:
    return bool(IMAGE_SUFFIX.search(path.name) or OTHER_FORMAT.search(path.name))


def studies_among(
    images: Sequence[Path],
    root: Path,
    order: tuple[str, ...] | None,
    other_files: Iterable[Path] = (),
    other_studies: Iterable[tuple[Path, Study]] = (),
    raw: bool = False,
) -> tuple[list[Study], dict[Path, str]]:
    """The studies that ``images`` make, and the problem of each folder whose files belong to no study at all."""
    found, used = group_files((path for path in images if IMAGE_SUFFIX.search(path.name)), order, raw)
    unused = [path for path in (*images, *other_files) if path not in used]
    return with_unique_names(found), unused_folders(unused, [*found, *other_studies], root)


def as_failures(problems: Mapping[Path, str], root: Path, studies: Iterable[Study]) -> list[Study]:
    """Each is named by its path, and never takes a name from one of the ``studies``."""
    taken, failures = {study.case.casefold() for study in studies}, []
    for path, problem in problems.items():
        case = "_".join(path.relative_to(root).parts) or root.name
        while case.casefold() in taken:
            case += "_unused"
        taken.add(case.casefold())
        failures.append(Study(case, problem=problem))
    return failures


def _named_study(files: dict[str, Path]) -> Study:
    first = next(iter(files.values()))
    name = parse_name(first)
    case = (name and name.prefix) or first.parent.name or "study"
    return Study(case, {sequence: Source(path) for sequence, path in files.items()}, patient=patient_of(case))


def restrict_sequences[AnyStudy: Study](study: AnyStudy, wanted: tuple[str, ...], optional: bool = False) -> AnyStudy:
    images = {name: study.images[name] for name in SEQUENCES if name in wanted and name in study.images}
    missing = [name for name in wanted if name not in images]
    if study.problem is None and missing and not (optional and images):
        where = "".join(f" beside {source.path}" for source in list(study.images.values())[:1])
        without = f", or go without by --sequences {','.join(images)} or --sequences available" if images else ""
        return replace(study, images=images, problem=f"no {' or '.join(missing)} file{where}; add it{without}")
    return replace(study, images=images)


def _shared_names(studies: Iterable[Study]) -> set[str]:
    """Letter case does not tell names apart: on some file systems it does not tell folders apart."""
    return {name for name, count in Counter(study.case.casefold() for study in studies).items() if count > 1}


def with_unique_names(found: list[tuple[Path, Study]]) -> list[Study]:
    """A visit, and studies that share a name, get their folders' names in front: as many as it takes."""
    studies = [study for _, study in found]
    own_folder = [folder.name == study.case for folder, study in found]
    above = [folder.parent if own else folder for (folder, _), own in zip(found, own_folder, strict=True)]
    # In ann/2020 and bob/2020, it is the outer folder that names the person, and then so it does in ann/2021.
    shared, sizes = _shared_names(studies), Counter(above)
    people = {
        folder
        for study, folder in zip(studies, above, strict=True)
        if VISIT.fullmatch(study.case) or (study.case.casefold() in shared and sizes[folder] <= _MOST_VISITS)
    }

    def qualify(index: int) -> None:
        study, folder = studies[index], above[index]
        name, nameless = folder.name.lstrip(".") or str(index), study.patient == study.case.lower()
        patient = name.lower() if nameless and folder in people else study.patient
        studies[index], above[index] = replace(study, case=f"{name}_{study.case}", patient=patient), folder.parent

    for index in [index for index, folder in enumerate(above) if folder in people and own_folder[index]]:
        qualify(index)
    while shared := _shared_names(studies):
        for index in [index for index, study in enumerate(studies) if study.case.casefold() in shared]:
            qualify(index)
    return sorted(studies, key=lambda study: study.case)
