import random
import socket
import time

# Shuffled, since SeaweedFS names sockets in /tmp after its ports, and test runs in other network namespaces see those.
PORTS = iter(random.SystemRandom().sample(range(10_000, 20_000), 10_000))


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {condition}"
        time.sleep(0.05)
    return result


def free_port():
    """Low enough for SeaweedFS, which also listens 10,000 above it. None is given twice."""
    for port in PORTS:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise RuntimeError("no free port")
