"""What a log has acknowledged and the learner has yet to read."""

from datetime import UTC, datetime

from penchant.log.interface import END, Log
from penchant.online.replica import head_of


def unlearned_since(log: Log) -> datetime | None:
    """When the oldest feedback or impression that waits came, if any does."""
    survey = log.survey()
    progress = head_of(survey).progress
    oldest = log.read("feedback", progress.feedback, END, 1)
    oldest += log.read("impressions", progress.impressions, END, 1)
    if not oldest:
        return None
    stamp = min(stamp for (stamp, _), _ in oldest)
    return datetime.fromtimestamp((stamp - survey.ahead) / 1000, UTC)
