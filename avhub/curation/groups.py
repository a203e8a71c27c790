"""Union-find over the videos that must share a split."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from avdc_schema import Split


@dataclass(frozen=True, slots=True)
class GroupMember:
    id: str
    keys: Sequence[Hashable] = ()
    """Members that share a key are in the same group."""
    split: Split | None = None
    has_assigned_split: bool = False
    """Whether `split` is assigned rather than requested. Such a member is never excluded."""


@dataclass(frozen=True)
class Grouping:
    groups: dict[str, str]
    """The id of the group's first member, by the id of each accepted member."""
    splits: dict[str, Split]
    """The split of each group that has one, by group id."""
    conflicts: dict[str, list[Split]]
    """The splits that each excluded member would have connected, by member id."""


def form_groups(members: Sequence[GroupMember]) -> Grouping:
    """Group `members` so that no group spans two splits. Members with an assigned split are processed first."""
    ordered = sorted(members, key=lambda member: not member.has_assigned_split)
    parents = list(range(len(ordered)))
    splits = [member.split for member in ordered]
    indices_by_key: dict[Hashable, tuple[int, ...]] = {}
    conflicts = {}

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for index, member in enumerate(ordered):
        if indices_by_key.keys().isdisjoint(member.keys):  # Most videos start a new group.
            indices_by_key.update(dict.fromkeys(member.keys, (index,)))
            continue
        linked_roots = {find_root(other_index) for key in member.keys for other_index in indices_by_key.get(key, ())}
        linked_splits = _get_distinct_splits(splits[group] for group in (index, *linked_roots))
        if len(linked_splits) > 1 and not member.has_assigned_split:
            conflicts[member.id] = linked_splits
            continue
        split = member.split or next(iter(linked_splits), None)
        merged_roots = [index, *(group for group in linked_roots if splits[group] in (None, split))]
        new_root = min(merged_roots)
        for group in merged_roots:
            parents[group] = new_root
        splits[new_root] = split
        for key in member.keys:
            indices_by_key[key] = tuple({new_root, *map(find_root, indices_by_key.get(key, ()))})

    roots_by_member = {
        member.id: find_root(index) for index, member in enumerate(ordered) if member.id not in conflicts
    }
    return Grouping(
        groups={member: ordered[group].id for member, group in roots_by_member.items()},
        splits={ordered[group].id: split for group in roots_by_member.values() if (split := splits[group])},
        conflicts=conflicts,
    )


def _get_distinct_splits(splits: Iterable[Split | None]) -> list[Split]:
    return sorted({split for split in splits if split})
