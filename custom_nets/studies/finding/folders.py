"""Studies found by walking a tree of folders."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from custom_nets.core.errors import raise_all
from custom_nets.studies.finding.dataset_json import describe_folder
from custom_nets.studies.finding.label_pairing import with_labels
from custom_nets.studies.finding.names import (
    IMAGE_SUFFIX,
    LABELS,
    NamedFile,
    day_in,
    first_choices,
    join_name,
    parse_name,
    patient_of,
    scheme_suggested_by,
    stem,
    study_folder,
)
from custom_nets.studies.finding.tree import walk
from custom_nets.studies.finding.words import named_sequence, without_layout
from custom_nets.studies.reading.images import count_volumes
from custom_nets.studies.study import Source, Study

_NAME_THE_ORDER = "and no dataset.json gives their order; name it, as in --channel_order FLAIR,T1,T1c,T2"


def image_files(root: Path, skip_our_output: bool = True) -> Iterator[Path]:
    """Every image below ``root``. A dangling link counts if it is named like one, and fails when it is read."""
    unreachable: dict[Path, str] = {}
    files = list(walk(root, unreachable.__setitem__, skip_our_output))
    raise_all(f"{path}: {reason}" for path, reason in unreachable.items() if not os.path.islink(path))
    return (path for path in (*files, *unreachable) if IMAGE_SUFFIX.search(path.name))


def group_files(
    paths: Iterable[Path], channel_order: tuple[str, ...] | None, raw: bool
) -> tuple[list[tuple[Path, Study]], set[Path]]:
    """Each study with its folder, and the files that these account for. Names may collide, and sequences be missing.

    A ``raw`` study may have one sequence in several planes.
    """
    groups: dict[tuple[Path, str], list[NamedFile]] = defaultdict(list)
    unnamed, labels = [], []
    for path in paths:
        file = parse_name(path)
        if path.parent.name in ("labelsTr", "labelsTs", "labels") or path.parent.parts[-2:] == ("labels", "final"):
            labels.append(file if file and file.role == LABELS else NamedFile(path, stem(path), LABELS))
        elif file is None or (isinstance(file.role, int) and (count_volumes(path) or 1) > 1):
            unnamed.append(path)
        elif file.role == LABELS:
            labels.append(file)
        else:
            groups[study_folder(path), file.prefix.casefold()].append(file)

    # Beside p_t2_t1, as at a second time point, p_t2_flair is the FLAIR of p_t2 and not the T2-FLAIR of p.
    for (folder, prefix), files in list(groups.items()):
        for file in [each for each in files if each.role == "FLAIR"]:
            longer = stem(file.path).casefold().rpartition("flair")[0].strip("-_. ")
            if longer != prefix and (folder, longer) in groups:
                files.remove(file)
                groups[folder, longer].append(file)
    in_folder: dict[Path, list[list[NamedFile]]] = defaultdict(list)
    for (folder, _), files in groups.items():
        in_folder[folder] += [files] if files else []

    found, used = [], set()
    for folder, prefixed in in_folder.items():
        # A stray image may end in a number; beside studies with named sequences it is no channel.
        named = any(isinstance(file.role, str) for files in prefixed for file in files)
        kept = [files for files in prefixed if not named or len(files) > 1 or isinstance(files[0].role, str)]
        used |= {file.path for files in kept for file in files}
        joined, one = list(_join_layouts(kept, raw)), _as_one_study(kept)
        if one and (not _has_repeats(one) or _as_one_study(joined)):
            parts = [("", one)]
        else:
            parts = [part for group in joined for part in _split_by_suffix(group, raw)]
        found += [(folder, _from_files(folder, name, files, channel_order)) for name, files in parts]
    taken = {folder for folder, study in found if len(study.images) > 1}
    stacks = {p: s for p in unnamed if (s := _from_stack(p, channel_order, bool(taken & {p.parent, p.parent.parent})))}
    found = with_labels([*found, *stacks.values()], labels)
    return found, used | set(stacks) | {path for _, study in found for path in study.labels}


def _as_one_study(groups: list[list[NamedFile]]) -> list[NamedFile]:
    """A folder's files if they are one study's although their prefixes differ, as in ``3_ax_t2`` and ``7_t1_post``."""
    files = [file for group in groups for file in group]
    # A prefix with several sequences is a study already.
    several = any(len({file.role for file in group}) > 1 for group in groups)
    if len(groups) < 2 or several or any(isinstance(file.role, int) for file in files):
        return []
    shared = re.sub(r"[^\W_]*$", "", os.path.commonprefix([stem(file.path) for file in files]))  # noqa: RUF071
    described = [replace(f, role=role) for f in files if (role := named_sequence(stem(f.path).removeprefix(shared)))]
    # p1_t2 and p2_flair are more likely two people's.
    numbered = len({re.sub(r"\d+", "", file.prefix) for file in files}) == 1
    return described if len({file.role for file in described}) >= 2 + numbered else []


def _join_layouts(groups: list[list[NamedFile]], raw: bool) -> Iterator[list[NamedFile]]:
    """``p_ax_t1``, ``p_ax_t2`` and ``p_sag_flair`` are one study's, although their prefixes differ."""
    by_owner = defaultdict(list)
    for group in groups:
        by_owner[without_layout(group[0].prefix).casefold()].append(group)
    for owned in by_owner.values():
        joined = [_described_by_layout(file) for group in owned for file in group]
        numbered = any(isinstance(file.role, int) for group in owned for file in group)
        yield from owned if numbered or _are_parallel(owned) or (_has_repeats(joined) and not raw) else [joined]


def _described_by_layout(file: NamedFile) -> NamedFile:
    """The end of its prefix belongs to its description, so ``p_ax_t1_flair`` is T1-weighted."""
    owner = without_layout(file.prefix)
    described = owner != file.prefix and named_sequence(stem(file.path).removeprefix(owner))
    return replace(file, prefix=owner, role=described or file.role)


def _are_parallel(groups: Iterable[list[NamedFile]]) -> bool:
    """Whether each has the same sequences, as two versions of a study have."""
    return len({frozenset(file.role for file in group) for group in groups}) == 1


def _has_repeats(files: list[NamedFile]) -> bool:
    return len({file.role for file in files}) < len(files)


def _split_by_suffix(files: list[NamedFile], raw: bool) -> list[tuple[str, list[NamedFile]]]:
    """``t1_a, t2_a, t1_b, t2_b`` are two studies; ``t1, t1_repeat, t2`` is one, with two candidates for T1."""
    by_suffix = defaultdict(list)
    for file in files:
        by_suffix[file.suffix.casefold()].append(file)
    just_layouts = raw and not any(map(without_layout, by_suffix)) and not _are_parallel(by_suffix.values())
    several = len(by_suffix) > 1 and all(len(group) > 1 for group in by_suffix.values())
    if several and _has_repeats(files) and not just_layouts:
        return [(join_name(group[0].prefix, group[0].suffix), group) for group in by_suffix.values()]
    return [(files[0].prefix, files)]


def _from_files(folder: Path, name: str, files: list[NamedFile], channel_order: tuple[str, ...] | None) -> Study:
    case = name.lstrip(".") or folder.name
    grade = next((part.upper() for part in folder.parts[-2:] if part.upper() in ("HGG", "LGG")), None)
    scheme = scheme_suggested_by(case, *(file.path for file in files))
    study = Study(case, scheme=scheme, patient=patient_of(case), grade=grade, day=day_in(f"{folder.name} {case}"))
    if numbers := [file.role for file in files if isinstance(file.role, int)]:
        # Converting to numbered channels often renumbers the labels too, so the case's name says nothing of them.
        dataset = describe_folder(folder)
        study = replace(study, scheme=dataset.scheme)
        if (order := channel_order or dataset.channel_order) is None:
            return replace(
                study, problem=dataset.problem or f"the channels in {folder} are numbered, {_NAME_THE_ORDER}"
            )
        if max(numbers) >= len(order):
            return replace(study, problem=f"{folder} has more channels than {','.join(order)}; fix --channel_order")
        files = [replace(file, role=order[file.role]) if isinstance(file.role, int) else file for file in files]

    roles = dict.fromkeys(file.role for file in files)
    return study.with_files({str(role): first_choices(file for file in files if file.role == role) for role in roles})


def stacked_study(path: Path, channel_order: tuple[str, ...] | None) -> Study:
    """The study in one 4D file."""
    dataset = describe_folder(path.parent)
    study = Study(stem(path), scheme=dataset.scheme, patient=patient_of(stem(path)))
    if (order := channel_order or dataset.channel_order) is None:
        return replace(
            study, problem=dataset.problem or f"{path} should hold one volume for each sequence, {_NAME_THE_ORDER}"
        )
    if (volumes := count_volumes(path)) not in (None, len(order)):
        return replace(study, problem=f"{path} holds {volumes} volumes, not {','.join(order)}; fix --channel_order")
    return replace(study, images={name: Source(path, volume) for volume, name in enumerate(order)})


def _from_stack(path: Path, channel_order: tuple[str, ...] | None, near_a_study: bool) -> tuple[Path, Study] | None:
    """Beside a study of named files, a 4D file is a stray unless it fits a stated channel order."""
    order = channel_order or describe_folder(path.parent).channel_order
    if near_a_study:
        is_study = order is not None and count_volumes(path) == len(order)
    else:
        # A broken file is reported only where a study was to be expected.
        is_study = (volumes := count_volumes(path)) in (2, 3, 4) or (volumes is None and order is not None)
    return (path.parent, stacked_study(path, channel_order)) if is_study else None
