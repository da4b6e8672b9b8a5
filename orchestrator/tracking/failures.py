"""What went wrong with MLflow, in plain words and without secrets. Importing this module loads no MLflow."""

import os
import re

from orchestrator.tracking.location import TIMEOUT, Location, without_secrets
from trainables.errors import JemsweepError, gist

SECRETS = ("MLFLOW_TRACKING_TOKEN", "MLFLOW_TRACKING_PASSWORD", "DATABRICKS_TOKEN")
ADDRESS = "Check that it is running, and that MLFLOW_TRACKING_URI is right."
LOGIN = "Check MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
DAMAGED = r"file is not a database|disk image is malformed|malformed database schema"
# MLflow passes other libraries' errors on as text. The first pattern that is found in it gives the words.
CAUSES = {
    r"ProxyError": "cannot be reached through the proxy. Check HTTP_PROXY, HTTPS_PROXY and NO_PROXY.",
    r"CERTIFICATE_VERIFY_FAILED": "has a certificate that is not trusted here. Set MLFLOW_TRACKING_SERVER_CERT_PATH.",
    r"SSLError": "makes no secure connection. Check whether MLFLOW_TRACKING_URI should begin with http://.",
    r"NameResolutionError|translate host name": "has a host name that is not known here. Check MLFLOW_TRACKING_URI.",
    r"ConnectTimeout|NewConnectionError|Connection refused": f"does not answer. {ADDRESS}",
    r"timed out": f"took too long to answer. Try again, or raise {TIMEOUT}.",
    r"Connection (aborted|broken|reset)|closed the connection": f"broke off the connection. {ADDRESS}",
    r"too many \d+ error responses|error code 5\d\d": "is down or overloaded. Try again, or see the server's log.",
    r"Invalid Host header": "refuses to be called by this name. Add the name to the server's --allowed-hosts.",
    r"error code 40[13]|UNAUTHENTICATED|PERMISSION_DENIED|header value": f"refuses the credentials. {LOGIN}",
    r"error code 40[45]|not in a valid JSON format": "is not found: something else answers. Check MLFLOW_TRACKING_URI.",
    r"database is locked": "is locked by another process. Try again when that has ended.",
    r"out-of-date database schema": (
        "is from another version of MLflow. That database is yours, so jemsweep leaves it as it is. "
        "Back it up, and run `mlflow db upgrade` on it."
    ),
}


def explained(location: Location, error: Exception) -> str:
    """Whole sentences, which name the MLflow, the cause and the remedy."""
    if isinstance(error, JemsweepError):
        return str(error)
    if location.is_private and re.search(DAMAGED, str(error)):
        return damaged(location)
    for pattern, words in CAUSES.items():
        if re.search(pattern, str(error)):
            return f"MLflow at {location.name} {words}"
    why = without_secrets(gist(error))
    for secret in filter(None, map(os.environ.get, SECRETS)):
        why = why.replace(secret, "…")
    remedy = f"Check that {location.database} can be written." if location.is_private else ADDRESS
    return f"MLflow at {location.name} failed: {why[:300].rstrip('.')}. {remedy}"


def damaged(location: Location) -> str:
    return (
        f"MLflow's database {location.database} is damaged, so move it away. `jemsweep ui` then makes a new one from "
        "the store, though without the tags and notes that you added."
    )
