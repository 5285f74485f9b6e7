"""A net serves one thread at a time, so concurrent calls of a model each borrow their own."""

import os
import secrets
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from . import _native

Result = TypeVar("Result")

live_pools: weakref.WeakSet["NetPool"] = weakref.WeakSet()


class NetPool:
    """It needs no lock, which a fork could inherit while held: list.pop and append are atomic."""

    def __init__(self, create_net: Callable[[], object]) -> None:
        self.create_net = create_net
        self.idle_nets: list[object] = []
        live_pools.add(self)

    def acquire_net(self) -> object:
        """The caller appends the net to idle_nets when it has finished."""
        try:
            return self.idle_nets.pop()
        except IndexError:
            pass  # An exception from create_net must not have this one as its context.
        return self.create_net()

    def call_with_net(
        self, function: Callable[..., Result], *arguments: Any, seed: int | None = None
    ) -> Result:
        """Returns function(net, *arguments). `seed` applies to this call only."""
        net = self.acquire_net()
        try:
            if seed is not None:
                _native.seed_net(net, seed)
            return function(net, *arguments)
        finally:
            if seed is not None:
                randomise_seed(net)
            self.idle_nets.append(net)


def randomise_seed(net: object) -> None:
    _native.seed_net(net, secrets.randbits(64))


def randomise_all_seeds() -> None:
    """Otherwise every child of a fork would draw the same samples."""
    for pool in live_pools:
        for net in pool.idle_nets:
            randomise_seed(net)


os.register_at_fork(after_in_child=randomise_all_seeds)
