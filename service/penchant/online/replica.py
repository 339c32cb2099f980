"""A line's weights at one commit: a checkpoint or the version, plus the updates after it."""

import threading

import msgspec
from msgspec import Struct

from penchant.errors import Unreadable
from penchant.log.interface import START, Log, Position, Survey
from penchant.logs import logger
from penchant.model.compiled import Tensors
from penchant.model.model import Scorer
from penchant.online.commits import Head, LineState, Progress, Update, UpdateReader
from penchant.online.wire import unseal
from penchant.registry import folders
from penchant.registry.records import Arm
from penchant.registry.registry import Registry, version_folder


class Place(Struct):
    """Where in the log a checkpoint was made."""

    state: LineState
    progress: Progress
    updates: Position


class Replica[AnyModel: Scorer]:
    def __init__(self, arm: Arm, model: AnyModel, state: LineState) -> None:
        self.line, self.version = arm.line, arm.version
        self.model = model
        self.state = state
        self.lock = threading.Lock()  # Held while it is read or changed, where threads share it.

    def apply(self, update: Update, tensors: Tensors) -> None:
        if tensors:
            self.model.add_categories(update.categories)
            self.model.apply(tensors)
        self.state = update.state

    def agrees_with(self, head: Head) -> bool:
        """A head that does not know the line has nothing to say against it."""
        return head.lines.get(self.line, self.state).id == self.state.id


def load_replica[AnyModel: Scorer](
    registry: Registry, name: str, arm: Arm, kind: type[AnyModel]
) -> tuple[Replica[AnyModel], Place]:
    """From the newest checkpoint that can be read, or else from the version.

    The log keeps the updates after the last checkpoint but one, so one may be damaged at no cost.
    """
    checkpoints = registry.checkpoints(name)
    for checkpoint in reversed(checkpoints.of_line(arm.line)):
        try:
            model, manifest = folders.read(registry.store, checkpoints.folder(checkpoint), kind)
            place = msgspec.convert(manifest.details, Place)
        except (Unreadable, msgspec.ValidationError) as error:
            logger.warning("%s: passing over a checkpoint: %s", name, error)
        else:
            return Replica(arm, model, place.state), place
    model, _ = folders.read(registry.store, version_folder(name, arm.version), kind)
    place = Place(LineState(arm.line), Progress(), START)
    return Replica(arm, model, place.state), place


def head_of(survey: Survey) -> Head:
    return unseal(survey.head, Head) if survey.head else Head(Progress(), {})


def catch_up[AnyModel: Scorer](
    replica: Replica[AnyModel], place: Place, log: Log, survey: Survey
) -> UpdateReader:
    """Apply what followed `place` up to the survey, and return the reader to go on with."""
    end = survey.extents["updates"].last
    known = replica.line in head_of(survey).lines
    reader = UpdateReader(log, replica.line, min(place.updates, end) if known else end)
    loaded = replica.state
    for update, tensors in reader.read(end):
        # A resumed line goes on from its checkpoint, past any commits that learned nothing.
        resumes = update.parent == loaded.id and replica.state.revision == loaded.revision
        if resumes or update.parent == replica.state.id:
            replica.apply(update, tensors)
    return reader
