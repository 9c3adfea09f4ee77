"""The registry: each name has immutable numbered versions, and aliases that move among them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from sqlalchemy import ColumnElement, Select, func, insert, select, true, update

from sipts.detector.model import Sipts
from sipts.detector.records import Lineage
from sipts.errors import SiptsError
from sipts_store.database import Database
from sipts_store.errors import NotFound
from sipts_store.tables import alias_moves, models

NAME = r"[^\W_][\w.-]{0,99}"
REFERENCE = re.compile(rf"(?P<name>{NAME})(?::(?P<version>[0-9]{{1,9}})|@(?P<alias>{NAME}))?")
LOCK = "models"


@dataclass(frozen=True)
class Published:
    name: str
    version: int
    created: float
    attacks: tuple[str, ...]
    fpr: float | None
    """On the test part, as is `mean_recall`. A recalibrated SIPTS has only the second."""
    mean_recall: float | None
    lineage: Lineage
    aliases: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.name}:{self.version}"


@dataclass(frozen=True)
class AliasMove:
    alias: str
    version: int
    moved: float
    undone: float | None


def check_name(name: str, of: str = "a model") -> None:
    if not re.fullmatch(NAME, name):
        raise SiptsError(
            f"{name!r:.120} cannot name {of}: use up to 100 letters and digits, with '.', '_' or '-' among them."
        )


class Models:
    def __init__(self, db: Database) -> None:
        self._db = db

    def publish(self, name: str, model: Sipts) -> Published:
        """Add the name's next version."""
        check_name(name)
        if reason := model.why_useless:
            raise SiptsError(f"This SIPTS {reason}, so it is not published.")
        row = {
            "name": name,
            "attacks": model.attacks,
            "fpr": model.test and model.test.fpr,
            "mean_recall": fmean(model.recall.values()) if model.attack_scores or model.test else None,
            "lineage": model.lineage.model_dump(mode="json"),
            "file": model.to_bytes(),
        }
        with self._db.write(LOCK) as connection:
            version = (connection.scalar(select(func.max(models.c.version)).where(models.c.name == name)) or 0) + 1
            connection.execute(insert(models).values(version=version, created=self._db.now), row)
        return self.find(f"{name}:{version}")

    def find(self, reference: str) -> Published:
        """What `name` (its latest version), `name:3` or `name@alias` means now. It is cheap enough to poll."""
        if match := REFERENCE.fullmatch(reference):
            which = models.c.name == match["name"]
            if match["version"]:
                which &= models.c.version == int(match["version"])
            elif match["alias"]:
                target = _moves(match["name"], match["alias"]).with_only_columns(alias_moves.c.version).limit(1)
                which &= models.c.version == target.scalar_subquery()
            if found := self._select(which, 1, 0):
                return found[0]
        raise NotFound(f"{reference}: no such file or published model; see `sipts models list`.")

    def file(self, published: Published) -> bytes:
        query = select(models.c.file).filter_by(name=published.name, version=published.version)
        with self._db.read() as connection:
            return connection.execute(query).scalar_one()

    def load(self, published: Published) -> Sipts:
        return Sipts.from_bytes(self.file(published), str(published))

    def page(self, name: str | None = None, limit: int | None = None, offset: int = 0) -> list[Published]:
        """By name, and then newest first."""
        return self._select(models.c.name == name if name else true(), limit, offset)

    def latest(self, limit: int) -> list[str]:
        """References to the newest versions of any name."""
        query = select(models.c.name, models.c.version).order_by(models.c.created.desc()).limit(limit)
        with self._db.read() as connection:
            return [f"{name}:{version}" for name, version in connection.execute(query)]

    def under_alias(self, name: str, alias: str) -> Published | None:
        with suppress(NotFound):
            return self.find(f"{name}@{alias}")
        return None

    def set_alias(self, reference: str, alias: str, replacing: Published | None = None) -> Published:
        """Given the version that it is to replace, it refuses if the alias has moved from there."""
        check_name(alias, "an alias")
        target = self.find(reference)
        with self._db.write(LOCK) as connection:
            current = connection.execute(_moves(target.name, alias).limit(1)).first()
            if replacing and not (current and current.version == replacing.version):
                raise SiptsError(f"{target.name}@{alias} has moved from {replacing} meanwhile, and was left alone.")
            if not current or current.version != target.version:
                move = {"name": target.name, "alias": alias, "version": target.version, "moved": self._db.now}
                connection.execute(insert(alias_moves).values(move))
        return self.find(str(target))

    def rollback(self, name: str, alias: str) -> Published:
        """Undo an alias's last move. Doing so again goes further back."""
        self.find(f"{name}@{alias}")
        with self._db.write(LOCK) as connection:
            last, *earlier = connection.execute(_moves(name, alias).limit(2)).all()
            if not earlier:
                raise SiptsError(f"{name}@{alias} has no earlier version to go back to.")
            connection.execute(update(alias_moves).where(alias_moves.c.id == last.id).values(undone=self._db.now))
        return self.find(f"{name}:{earlier[0].version}")

    def delete_alias(self, name: str, alias: str) -> Published:
        """Undo all its moves, which stay in the history. Gives the version that it pointed to."""
        target = self.find(f"{name}@{alias}")
        with self._db.write(LOCK) as connection:
            connection.execute(
                update(alias_moves).filter_by(name=name, alias=alias, undone=None).values(undone=self._db.now)
            )
        return self.find(str(target))

    def alias_history(self, name: str) -> list[AliasMove]:
        """Newest first."""
        c = alias_moves.c
        query = select(c.alias, c.version, c.moved, c.undone).where(c.name == name).order_by(c.id.desc())
        with self._db.read() as connection:
            return [AliasMove(*row) for row in connection.execute(query)]

    def _select(self, which: ColumnElement[bool], limit: int | None, offset: int) -> list[Published]:
        c, moves = models.c, alias_moves.c
        query = select(c.name, c.version, c.created, c.attacks, c.fpr, c.mean_recall, c.lineage).where(which)
        with self._db.read() as connection:
            rows = connection.execute(query.order_by(c.name, c.version.desc()).limit(limit).offset(offset)).all()
            standing = moves.undone.is_(None), moves.name.in_({row.name for row in rows})
            latest = select(func.max(moves.id)).where(*standing).group_by(moves.name, moves.alias)
            aliases = connection.execute(select(alias_moves).where(moves.id.in_(latest)).order_by(moves.alias)).all()
        return [
            Published(
                name,
                version,
                created,
                tuple(attacks),
                fpr,
                recall,
                Lineage.model_validate(lineage),
                tuple(move.alias for move in aliases if (move.name, move.version) == (name, version)),
            )
            for name, version, created, attacks, fpr, recall, lineage in rows
        ]


def _moves(name: str, alias: str) -> Select[Any]:
    """Those that stand, latest first."""
    return select(alias_moves).filter_by(name=name, alias=alias, undone=None).order_by(alias_moves.c.id.desc())
