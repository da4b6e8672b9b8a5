"""Where the report finds `verdicts`."""

from orchestrator.search.advice import verdicts

__all__ = ["verdicts"]
