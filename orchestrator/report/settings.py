"""A trial's settings, in words."""

from orchestrator.records.sweep import Trial
from orchestrator.report.words import counted
from trainables.settings.network import Network
from trainables.training.progress import short


def settings_of(trial: Trial) -> str:
    return " ".join(f"{key}={short(value)}" for key, value in trial.effective.items())


def network_of(network: Network) -> str:
    name = f"wrn-{network.depth}-{network.width}" if network.name == "wrn" else network.name
    if network.head_only:
        return f"{name}, pretrained and frozen"
    if network.frozen_stages:
        return f"{name}, pretrained, with {counted(network.frozen_stages, 'stage')} frozen"
    return f"{name}, pretrained" if network.is_backbone or network.pretrained else name
