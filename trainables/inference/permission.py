"""A pulled model runs a user's code only if that is allowed, and asks only for the code that the job at hand runs."""

from collections.abc import Sequence

from trainables.errors import InputError, some
from trainables.settings import Jem, Training
from trainables.settings.references import is_reference


def code_to_predict(settings: Training) -> list[str]:
    return list(filter(is_reference, (settings.method, settings.network.name, *(settings.scores or ()))))


def code_to_draw(settings: Training) -> list[str]:
    parts = (settings.sgld.sampler, settings.sgld.start) if isinstance(settings, Jem) else ()
    return list(filter(is_reference, parts))


def code_to_evaluate(settings: Training) -> list[str]:
    return [*settings.metrics, *(code_to_draw(settings) if settings.samples else ())]


def runs_own_code(settings: Training) -> bool:
    """Whether `evaluate` needs --allow-code."""
    return bool(code_to_predict(settings) or code_to_evaluate(settings))


def check_allowed(references: Sequence[str], allow_code: bool, job: object) -> None:
    if references and not allow_code:
        raise InputError(
            f"{job} needs code from outside jemsweep: {some(references)}. Importing it runs it. "
            "If you trust it, add --allow-code (in Python, allow_code=True; under MLflow, JEMSWEEP_ALLOW_CODE=1)."
        )
