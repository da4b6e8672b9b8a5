"""What a trial is given when it has run out of memory. A pure function, like the driver's other decisions."""

from dataclasses import replace

from orchestrator.records.usage import MemoryGrant, Shortage
from orchestrator.worker.protocol import TrialJob


def more_memory(grant: MemoryGrant, job: TrialJob, shortage: Shortage) -> tuple[MemoryGrant, str] | None:
    """The grant for its next attempt, and words for that. None if nothing more can be given."""
    shared, training = 0 < shortage.share < 1, job.task.kind == "train"
    if shared and (shortage.crowded or not training):
        share = min(1.0, 2 * shortage.share)
        return replace(grant, share=share), f"is placed again with {share:g} of a GPU in place of {shortage.share:g}"

    before = job.settings.accumulate
    if not training or "accumulate" in job.settings.ignored():
        return None
    try:
        job.settings.changed({"accumulate": 2 * before}).check_workers(shortage.workers)
    except ValueError:  # the batch or the chains cannot be halved again
        return None
    # Alone on its GPU, it has filled all of it. Half of that leaves no room for a neighbour.
    grant = MemoryGrant(share=1.0 if shared else grant.share, accumulate=2 * before)
    return grant, f"goes on from its last checkpoint with accumulate {before} → {2 * before}"
