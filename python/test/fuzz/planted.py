"""A small program written by hand, and servers that fail on purpose."""

import os
import signal
import textwrap
import time

from quartile._fuzz import places
from quartile._fuzz.program import Array, Launch, Program, Storage

SMALL = (-2, -1, 1, 2, 3)

PRODUCT = """
    acc = tl.zeros((16, 16), tl.float32)
    for k in range(0, 64, 32):
        x = a.load((0, k), (16, 32))
        if k >= 0:
            acc = tl.dot(x, x.T, acc)
            acc = tl.maximum(acc, 4.0)
        acc += 1.0
    acc *= 2.0
    c.store((0, 0), acc)
"""


def program(body=PRODUCT, grid=(1,), **options):
    """`a` and `q` are one input, and `c` and `p` one output. Their rows have gaps between them."""
    storages = {
        "input": Storage("float16", (16, 64), (80, 1), SMALL),
        "output": Storage("float32", (16, 16), (20, 1), is_output=True),
    }
    arguments = {
        "a": Array("input", is_view=True),
        "q": Array("input"),
        "c": Array("output", is_view=True),
        "p": Array("output"),
    }
    launch = Launch(0, grid, storages, arguments, options)
    return Program(textwrap.dedent(body).strip(), launch).without_unused_arguments()


def crash():
    os.kill(os.getpid(), signal.SIGKILL)


class CrashesOnMaximum(places.Server):
    fail = staticmethod(crash)

    def serve(self, task):
        for answer in super().serve(task):
            if "tl.maximum" in task.program.body:
                self.fail()
            yield answer


class HangsOnMaximum(CrashesOnMaximum):
    fail = staticmethod(lambda: time.sleep(1000))


class CrashesOnOneSeed(places.Server):
    def serve(self, task):
        for place, verdict in super().serve(task):
            if (task.program, place) == (1, "sm_100a"):
                crash()
            yield place, verdict
