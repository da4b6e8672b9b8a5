"""Connects the workers of one trial, and passes checkpoints between the first and the others.

A checkpoint is the same on any number of workers. In memory, all hold the same weights, and each holds its own rows
of the buffer. Only what a user's code keeps may differ from worker to worker, and is then stored for each.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed as dist

from trainables.errors import InputError
from trainables.methods.base import BUFFER, State
from trainables.methods.keeping.kinds import OWN
from trainables.methods.team import Team
from trainables.training.checkpointer import for_safetensors

T = TypeVar("T")

WORKER = "worker."  # with a rank, the prefix of a further worker's own state


@dataclass(frozen=True)
class Meeting:
    """Where a team's workers find each other."""

    host: str  # the first worker's address
    port: int
    size: int
    timeout: float  # seconds for which one worker waits for another


def use_interface_of(address: str) -> None:
    """Has gloo and NCCL talk through the interface with this address, unless the user has named one."""
    import psutil

    for name, addresses in psutil.net_if_addrs().items():
        if any(one.address == address for one in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", name)


@contextmanager
def joined(meeting: Meeting, rank: int, device: torch.device, listener: socket.socket | None = None) -> Iterator[Team]:
    """Waits until all have come. The first worker brings a socket that listens at the meeting point."""
    timeout = timedelta(seconds=meeting.timeout)
    store = dist.TCPStore(
        meeting.host,
        meeting.port,
        meeting.size,
        is_master=rank == 0,
        timeout=timeout,
        master_listen_fd=listener.detach() if listener else None,
    )
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=meeting.size, timeout=timeout)
    yield Team(rank, meeting.size, connected=True)
    dist.destroy_process_group()  # not after an error, when it could wait for a worker that is gone


def of_all(team: Team, value: T) -> list[T]:
    """Every worker's value."""
    return [team.agreed(value, sender=rank) for rank in range(team.size)]


def dealt(team: Team, state: State | None) -> State | None:
    """This worker's part of the checkpoint that the first worker has."""
    ranks = {name.split(".")[1] for name in state or () if name.startswith(WORKER)}
    if ranks and len(ranks) + 1 != team.size:
        raise InputError(
            f"Your code keeps other values on each of this trial's {len(ranks) + 1} workers, so it cannot go on with "
            f"{team.size}. Give it the resources that it had."
        )
    if not team.connected:
        return state
    if not team.first:
        return _received(team, 0) or None
    for rank in range(1, team.size):
        _send(team, _share(state or {}, rank, team.size), rank)
    return state and _share(state, 0, team.size)


def _share(state: State, rank: int, workers: int) -> State:
    prefix = f"{WORKER}{rank}."
    share = {name: tensor for name, tensor in state.items() if not name.startswith(WORKER)}
    share |= {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}
    return share | ({BUFFER: state[BUFFER][rank::workers].clone()} if BUFFER in state else {})


def collected(team: Team, state: State) -> State:
    """On the first worker, the whole checkpoint. The buffer is put together in the host's memory."""
    if not team.connected:
        return state
    mine = {name: tensor.cpu() for name, tensor in state.items() if name.startswith(OWN) or name == BUFFER}
    if not team.first:
        _send(team, mine, 0)
        return state
    shares = [mine, *(_received(team, rank) for rank in range(1, team.size))]
    if BUFFER in state:
        rows = [share.pop(BUFFER) for share in shares]
        state = state | {BUFFER: rows[0].new_empty(sum(map(len, rows)), *rows[0].shape[1:])}
        for rank, own in enumerate(rows):
            state[BUFFER][rank :: team.size] = own
    first, *others = shares
    if all(other.keys() == first.keys() and all(other[name].equal(first[name]) for name in first) for other in others):
        return state
    return state | {f"{WORKER}{rank}.{name}": one[name] for rank, one in enumerate(others, 1) for name in one}


def _send(team: Team, state: State, receiver: int) -> None:
    from safetensors.torch import save  # here, so that a lone worker needs nothing but torch

    team.send(save(for_safetensors(state)), receiver)


def _received(team: Team, sender: int) -> State:
    from safetensors.torch import load

    return load(team.receive(sender))
