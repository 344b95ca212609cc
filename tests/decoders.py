"""Decoders for the worker process that misbehave as libraries do."""

import os
import resource


def echo(path, word):
    print("noise", flush=True)
    yield from (os.getpid(), path.read_text(), word)


def hoard(path, size):
    blocks = []
    while len(blocks) << 22 < size:
        blocks.append(b"x" * (1 << 22))
        yield len(blocks) << 22


def allocate(path, size):
    yield len(bytearray(size))


def die(path, number):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    yield os.kill(os.getpid(), number)
