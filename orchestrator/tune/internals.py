"""Everything that jemsweep uses of Ray beyond its public interface, because nothing public serves.

A `convenience` is left out where Ray lacks what it needs. The others keep secrets here and sweeps from hanging, so
check each before allowing another version of Ray.

Ray is imported inside the functions, since it reads its switches from the environment on import.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

UPLOAD_LOGGERS = ("dashboard.modules.dashboard_sdk", "_private.runtime_env.packaging", "_common.runtime_env_package")


@contextmanager
def convenience() -> Iterator[None]:
    """Around what a sweep can do without."""
    with suppress(ImportError, AttributeError, TypeError):
        yield


def private_options(folder: str | None) -> dict[str, Any]:
    """The options of `ray.init` for a Ray with no dashboard nor figures for one, and its files in this folder."""
    off = {"enable_metrics_collection": False, "event_stats": False, "task_events_report_interval_ms": 0}
    return {"include_dashboard": False, "_system_config": off, "_temp_dir": folder}


@convenience()
def reread_switches() -> None:
    """If the user's program imported Ray first, this process would not know that its private Ray wants a token."""
    from ray._raylet import Config  # type: ignore[attr-defined]

    Config.initialize("")


@convenience()
def stop_onlookers() -> None:
    """Ends a private Ray's processes that only watch it: to print its logs, to scale it, and to report its usage."""
    from ray._private.worker import global_worker

    node: Any = global_worker.node
    for stop in (node.kill_log_monitor, node.kill_monitor, node.kill_dashboard):
        stop(check_alive=False)


def without_current_folder() -> dict[str, Any]:
    """The options of `ray.init` that keep the current folder off the workers' path, as for a client's job."""
    from ray.job_config import JobConfig

    with convenience():
        return {"job_config": JobConfig(_client_job=True)}
    return {}


def keep_credentials_here() -> None:
    """Tune would copy this machine's AWS credentials into the description of every worker."""
    from ray.tune.execution.class_cache import ENV_VARS_TO_PROPAGATE

    ENV_VARS_TO_PROPAGATE.difference_update([name for name in os.environ if name.startswith("AWS_")])


def hide_command_line() -> None:
    """The head would keep and show this process's command line, which may hold the URL of `notify`."""
    from ray._private import utils

    utils.get_entrypoint_name = lambda: "jemsweep"


def actor_of(trial: Any) -> Any:
    """The actor that runs one of Tune's trials, or is being reset to run it. Otherwise None."""
    return trial.temporary_state.ray_actor


@convenience()
def forget_ended(trials: list[Any]) -> None:
    """Shortens the list that Tune hands to a callback. It is Tune's own, which it walks twice for every event."""
    trials[:-1] = [trial for trial in trials[:-1] if not trial.is_finished()]


@convenience()
def wait_for_events(controller: Any, seconds: float) -> None:
    """Tune goes round its loop ten times a second while nothing happens. An event ends the longer wait at once."""
    manager = controller._actor_manager
    wait = type(manager).next
    manager.next = lambda timeout: wait(manager, seconds)


def unstage(controller: Any, trial: Any) -> None:
    """Tune goes on expecting a trial whose used worker died before it began, and keeps an idle worker for it.

    That worker's slot would be lost to any trial of another size, which may then never start.
    """
    if trial in controller._staged_trials:
        controller._unstage_trial_with_resources(trial)


def draining_nodes() -> set[str]:
    """The ids of the nodes that have been told of their end."""
    with convenience():
        from ray._private.state import state

        return set(state.get_draining_nodes())
    return set()


def token_headers() -> dict[str, str]:
    """What the dashboard wants with a request, from wherever Ray finds the token, or else from RAY_AUTH_TOKEN."""
    with convenience():
        from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled

        return get_auth_headers_if_auth_enabled({})
    return {"Authorization": f"Bearer {os.environ.get('RAY_AUTH_TOKEN', '')}".strip()}


def quiet_uploads() -> None:
    """Call it after the Jobs client is imported, since these loggers set their own level then."""
    for name in ("dashboard", *UPLOAD_LOGGERS):
        logging.getLogger(f"ray.{name}").setLevel(logging.ERROR)
