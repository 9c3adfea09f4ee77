"""A search learns any difference between its sets, so sets that differ by more than the attack are refused."""

from collections.abc import Mapping

import numpy as np

from sipts.errors import SiptsError
from sipts.images.chunks import Blobs, Records
from sipts.images.dataset import Dataset, column
from sipts.images.encodings import UNKNOWN, alike, is_lossy
from sipts.images.groups import find_groups

MIN_IMAGES = 20
MOST = 0.5
FEW = 0.1

_FIELDS = ("digest", "original", "height", "width", "channels")


def check_comparable(clean: Dataset, attacks: Mapping[str, Dataset], blobs: Blobs) -> None:
    """Raise a SiptsError that names the first reason why a search of these sets would mislead."""
    _check_count("the clean set", clean.count - clean.duplicates)
    clean_records = column(blobs, clean, *_FIELDS)
    for name, attack in attacks.items():
        title = f"attack {name!r}"
        records = column(blobs, attack, *_FIELDS)
        _check_count(title, attack.count - attack.duplicates)
        _check_changed(title, attack, records, clean_records)
        if min(_share_within(records, clean_records), _share_within(clean_records, records)) < FEW:
            raise SiptsError(
                f"the sizes of {title} ({attack.sizes}) and the clean set ({clean.sizes}) differ too much, "
                "so a search would learn the size; prepare both sets alike, or give the pipeline and --prepared"
            )
        if not attack.colour and (clean_records["channels"] > 1).mean() > MOST:
            raise SiptsError(f"{title} is grey but the clean set is in colour, so a search would learn the colour")
        _check_compression(title, attack, clean, blobs)


def _check_count(title: str, count: int, kind: str = "distinct images") -> None:
    if count < MIN_IMAGES:
        raise SiptsError(f"{title} has too few {kind}: {count}, where a search needs at least {MIN_IMAGES}")


def _check_changed(title: str, attack: Dataset, records: Records, clean_records: Records) -> None:
    """Libraries leave an image as it was where their attack fails. The split uses only those that differ."""
    unchanged = np.isin(records["digest"], np.append(clean_records["digest"], records["original"]))
    changed = len(np.unique(records["digest"][~unchanged]))
    if changed < MIN_IMAGES and unchanged.mean() > MOST:
        share = f"{unchanged.sum()} of the {attack.count} images of {title}"
        if attack.rounded:
            raise SiptsError(
                f"{share} are the same as clean images once rounded: their perturbations vanish at 8 bits, "
                "or the same images are in both sets"
            )
        raise SiptsError(f"the same images are in both sets: {share} equal clean ones")
    _check_count(title, changed, "images that differ from the clean ones")


def _share_within(records: Records, others: Records) -> float:
    """The share of images whose height and width are both in the range of the others'."""
    within = [(records[side] >= others[side].min()) & (records[side] <= others[side].max()) for side in _FIELDS[2:4]]
    return float(np.all(within, axis=0).mean())


def _check_compression(title: str, attack: Dataset, clean: Dataset, blobs: Blobs) -> None:
    clean_share, attack_share = clean.lossy / clean.count, attack.lossy / attack.count
    if attack_share > MOST and clean_share < FEW:
        lossy = title
    elif clean_share > MOST and attack_share < FEW and not _made_from(clean, attack, blobs):
        lossy = "the clean set"
    elif attack_share > MOST and (usual := _encoding_unknown_to(clean, attack)):
        raise SiptsError(
            f"{title} was saved as {usual} and the clean set as {clean.saved_as}, so a search would learn the "
            "compression; give the attacked images losslessly, and the search encodes both sets alike"
        )
    else:
        return
    raise SiptsError(
        f"of the clean set and {title}, only {lossy} was saved in a lossy format such as JPEG, "
        "so a search would learn the compression; save both sets in the same way"
    )


def _encoding_unknown_to(clean: Dataset, attack: Dataset) -> str | None:
    """The attack's commonest lossy encoding, if most of its images have one that few clean images have."""
    if not clean.encodings or clean.encodings.get(UNKNOWN, 0) > MOST * clean.count:
        return None
    foreign = {
        encoding: count
        for encoding, count in attack.encodings.items()
        if is_lossy(encoding)
        and sum(n for own, n in clean.encodings.items() if alike(own, encoding)) < FEW * clean.count
    }
    return next(iter(foreign)) if sum(foreign.values()) > MOST * attack.count else None


def _made_from(clean: Dataset, attack: Dataset, blobs: Blobs) -> bool:
    """Attacks on JPEG photos are rightly saved as PNG, and carry the marks of their originals' compression."""
    groups = find_groups([clean, attack], [True, False], blobs)
    return bool(groups.clean[groups.anchors[groups.images[1]]].mean() > MOST)
