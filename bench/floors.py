"""The rates at which this machine moves bytes, in bytes per millisecond."""

import math
import socket
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from harness import best_ms, wall_ms

CONNECTIONS = 8  # as many as the clients spread a tensor over
SIZE = 128 << 20  # more than a cache holds


class Rates(NamedTuple):
    memory: float  # of the device, reads and writes added up
    bus: float  # between pinned host memory and the device; infinite for the CPU
    loopback: float  # plain TCP
    connection: float  # the same over one connection
    file: float  # into the page cache
    fresh: float  # into host memory that was just allocated, on one thread


def device_ms(work: Callable[[], object], device: torch.device) -> float:
    if device.type == "cpu":
        return wall_ms(work)
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    work()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop))


def copy_rate(source: torch.Tensor, device: torch.device) -> float:
    target = torch.empty_like(source, device=device)
    return SIZE / best_ms(lambda: device_ms(lambda: target.copy_(source), device), 3)


def loopback_rate(connections: int) -> float:
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        threads = stack.enter_context(ThreadPoolExecutor(2 * connections))
        ends: list[tuple[Any, ...]] = []
        for _ in range(connections):
            sender = stack.enter_context(socket.create_connection(listener.getsockname()))
            receiver = stack.enter_context(listener.accept()[0])
            part = SIZE // connections
            ends += [
                (sender.sendall, b"x" * part),
                (receiver.recv_into, bytearray(part), part, socket.MSG_WAITALL),
            ]

        def transfer() -> None:
            for end in [threads.submit(*end) for end in ends]:
                end.result()

        return SIZE / best_ms(lambda: wall_ms(transfer), 3)


def file_rate(data: torch.Tensor) -> float:
    def write() -> float:
        with tempfile.TemporaryFile(buffering=0) as file:
            return wall_ms(lambda: file.write(data.numpy().data))

    return SIZE / best_ms(write, 2)


def measure(device: torch.device) -> Rates:
    data = torch.ones(SIZE, dtype=torch.uint8)
    bus = math.inf if device.type == "cpu" else copy_rate(data.pin_memory(), device)
    memory = 2 * copy_rate(data.to(device), device)
    fresh = SIZE / best_ms(lambda: wall_ms(data.numpy().copy), 2)
    return Rates(memory, bus, loopback_rate(CONNECTIONS), loopback_rate(1), file_rate(data), fresh)
