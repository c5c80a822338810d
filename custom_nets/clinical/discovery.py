"""From what a user points at to raw studies: a tree or zip of DICOM and image files, or a CSV list of those."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from custom_nets.clinical.dicom.choice import choose, parse_series_option
from custom_nets.clinical.dicom.series import Series
from custom_nets.clinical.dicom.survey import Survey, common_place, position, sort_into_examinations, survey_tree
from custom_nets.clinical.file_choice import with_best_files
from custom_nets.clinical.slabs import without_slabs
from custom_nets.clinical.study import RawStudy, identify
from custom_nets.core.errors import InputError
from custom_nets.core.options import PathLike, user_path
from custom_nets.core.sequences import takes_available, wanted_sequences
from custom_nets.studies.finding.case_list import Row, folder_name, listed_study, read_rows
from custom_nets.studies.finding.discovery import (
    as_failures,
    find_studies,
    parse_channel_order,
    refuse_shared_names,
    restrict_sequences,
    studies_among,
)
from custom_nets.studies.finding.names import IMAGE_SUFFIX
from custom_nets.studies.study import Study

logger = logging.getLogger("custom_nets.results")
Names = str | Iterable[str] | None
_STRAY_IMAGES = "it holds image files that make no study; name them <case>_t1, _t1c, _t2 and _flair, or move them away"


def find_raw_studies(
    dataset_dir: PathLike | None,
    sequences: Names = None,
    channel_order: Names = None,
    files: Mapping[str, PathLike | None] | None = None,
    series: str | None = None,
    brain_mask: PathLike | None = None,
    case: str | None = None,
) -> list[RawStudy]:
    """As :func:`find_studies`, and DICOM too. The choice of series is logged.

    Args:
        series: names some sequences' series, as in ``"T1c=7,FLAIR=3"``.
        case: the name to give the only study, or the name of the one to take from a tree of several.
    """
    root = None if dataset_dir is None else user_path(dataset_dir, "--dataset_dir")
    if root is None or any((files or {}).values()) or (root.is_file() and IMAGE_SUFFIX.search(root.name)):
        studies = [RawStudy(**vars(study)) for study in find_studies(root, sequences, channel_order, files)]
    elif root.suffix.lower() in (".csv", ".tsv", ".txt") and root.is_file():
        if series is not None:
            raise InputError("--series is for one DICOM study; in a list, add a column of that name")
        studies = [_listed(row, sequences, channel_order) for row in read_rows(root)]
        refuse_shared_names(studies, root)
    else:
        studies = _in_tree(root, sequences, channel_order, series, case, just_one=bool(case or brain_mask))
    if not studies:
        raise InputError("found neither MR images in DICOM nor files named <case>_t1, _t1c, _t2, _flair")
    studies = [study for study in studies if study.case == case] or studies
    if series is not None and not any(isinstance(source, Series) for source in studies[0].images.values()):
        raise InputError("--series is for one DICOM study; name image files by --t1, --t1c, --t2 and --flair")
    if (brain_mask is not None or case is not None) and len(studies) > 1:
        raise InputError("--brain_mask and --case are for one study; for several, give a CSV list with such columns")
    if brain_mask is not None:
        studies = [replace(studies[0], brain_mask=user_path(brain_mask, "--brain_mask"))]
    if case is not None:
        studies = [replace(studies[0], case=folder_name(case, "--case"))]
    if takes_available(sequences):
        studies = list(map(without_slabs, studies))
    for study in studies:
        for line in study.describe_choice():
            logger.info("%s: %s", study.case, line)
    return studies


def _in_tree(
    root: Path, sequences: Names, channel_order: Names, labels: str | None, case: str | None, just_one: bool
) -> list[RawStudy]:
    survey = survey_tree(root)
    examinations = _name_examinations(survey.series)
    if case in examinations:
        return [replace(_choose(examinations[case], sequences, labels), case=case)]
    if examinations and labels is not None:
        return [_only_examination(survey, sequences, labels)]
    studies = _all_studies(survey, examinations, root, sequences, channel_order)
    if just_one and len(examinations) == 1 and len(studies) > 1 and case not in {study.case for study in studies}:
        logger.info("taking the DICOM study, and not %s", ", ".join(study.case for study in studies[1:]))
        return [_only_examination(survey, sequences, None)]
    return studies


def _name_examinations(found: Iterable[Series]) -> dict[str, list[Series]]:
    """An anonymiser may give several the same study UID; their patients and dates then tell them apart."""
    named = [(identify(examination[0]).case, examination) for examination in sort_into_examinations(found)]
    counts = Counter(case for case, _ in named)
    return {identify(each[0], shared_uid=counts[case] > 1).case: each for case, each in named}


def _choose(found: Sequence[Series], sequences: Names, labels: str | None) -> RawStudy:
    choice = choose(found, wanted_sequences(sequences), parse_series_option(labels), takes_available(sequences))
    return replace(
        identify(next(iter(choice.series.values()))),
        images=choice.series,
        contrast_unknown=choice.contrast_unknown,
        t1_optional=takes_available(sequences),
        t1_may_be_t1c=choice.t1_may_be_t1c,
        review_reasons=choice.review_reasons,
        alternatives=choice.alternatives,
    )


def _only_examination(survey: Survey, sequences: Names, labels: str | None) -> RawStudy:
    if problem := next(iter(survey.unreadable.values()), None):
        raise InputError(problem)
    if not survey.series:
        raise InputError("its column dicom names no folder or zip with MR images")
    return _choose(survey.series, sequences, labels)


def _all_studies(
    survey: Survey, examinations: Mapping[str, list[Series]], root: Path, sequences: Names, channel_order: Names
) -> list[RawStudy]:
    """Every examination, every study of image files, and a failure for each place that holds neither."""
    wanted, places = wanted_sequences(sequences), {case: common_place(each) for case, each in examinations.items()}
    studies: list[RawStudy] = []
    for case, examination in examinations.items():
        try:
            studies.append(replace(_choose(examination, sequences, None), case=case))
        except InputError as error:
            where = f" (entry {'/'.join(position(places[case], root)) or 'at the top'}; --case {case} selects it)"
            problem = str(error) + where * (len(examinations) > 1)
            studies.append(replace(identify(examination[0]), case=case, problem=problem))
    beside = [(place, Study(case)) for case, place in places.items()]
    order = parse_channel_order(channel_order)
    found, unused = studies_among(survey.images, root, order, other_studies=beside, raw=True)
    plain = [restrict_sequences(with_best_files(study, wanted), wanted, takes_available(sequences)) for study in found]
    # A top folder with DICOM in it may bear the patient's name, so nothing in it is reported by its path.
    private = {place.relative_to(root).parts[:1] for place in places.values()} - {()}
    strays = {path: _STRAY_IMAGES for path in unused if path.relative_to(root).parts[:1] in private}
    unused = {path: reason for path, reason in unused.items() if path not in strays}
    problems = survey.unreadable | survey.without_series | strays
    if root in problems and not studies and not plain:
        raise InputError(problems[root])
    others = [*plain, *as_failures(unused, root, plain), *_unnamed_failures(problems, root)]
    return [*sorted(studies, key=lambda study: study.case), *(RawStudy(**vars(study)) for study in others)]


def _unnamed_failures(problems: Mapping[Path, str], root: Path) -> Iterator[Study]:
    """These places' names may be patients', so their positions in the tree stand for them."""
    for path, problem in sorted(problems.items()):
        steps = position(path, root)
        where = f"entry {'/'.join(steps)} of the tree, counted alphabetically" if steps else "the tree's top folder"
        yield Study("-".join(["entry", *steps]), problem=f"{where}: {problem}")


def _listed(row: Row, sequences: Names, channel_order: Names) -> RawStudy:
    """A bad study does not stop the list's others."""
    listed = listed_study(row, parse_channel_order(channel_order))
    study = RawStudy(**vars(listed), brain_mask=row.file("brain_mask"))
    if row.problem or not (root := row.file("dicom")):
        return restrict_sequences(study, wanted_sequences(sequences), takes_available(sequences))
    try:
        found = _only_examination(survey_tree(root), sequences, row.cells.get("series"))
    except InputError as error:
        return replace(study, problem=str(error))
    own = ("case", "labels", "scheme", "stated_scheme", "grade", "columns", "brain_mask")
    # A stated patient may join examinations whose tags differ, and then their shifted days cannot be compared.
    stated = ("patient", "day") if row.cells.get("patient") else ()
    return replace(found, **{name: getattr(study, name) for name in (*own, *stated)})
