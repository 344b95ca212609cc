"""The C export, compiled and called from Python."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

import torquefit as tf

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow"]
GUARD_KEYS = ("kp", "kd", "ki", "torque_limit", "rate_limit", "learned_limit")


def compile_c(*words, compiler="cc"):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler} on PATH")
    done = subprocess.run([compiler, *map(str, words), "-lm"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def pointer(array):
    return np.ascontiguousarray(array, dtype=float).ctypes.data_as(ctypes.c_void_p)


class Compiled:
    def __init__(self, model, folder, level="-O1", adapter=False, **links):
        tf.export_c(model, folder / "arm.c", **links)
        flags = [level] if adapter else [level, "-DARM_NO_ADAPTER"]
        compile_c(*STRICT, *flags, "-shared", "-fPIC", folder / "arm.c", "-o", folder / "arm.so")
        self.library, self.count = ctypes.CDLL(str(folder / "arm.so")), len(model.joints)
        self.library.arm_joint_name.restype = ctypes.c_char_p
        # Far larger than the structs, and full of NaN so that a field which is not reset shows.
        self.state, self.guard = np.full((2, 100_000), np.nan)
        self.library.arm_reset(pointer(self.state))

    def call(self, name, *arguments, size=None):
        """The function's result, and the array that is its last argument."""
        output = np.empty(size or self.count)
        return self.status(name, *arguments, output), output

    def status(self, name, *arguments):
        """The function's result. None is a null pointer."""
        kinds = {int: ctypes.c_uint, float: ctypes.c_double, np.float64: ctypes.c_double}
        given = [None if x is None else kinds.get(type(x), pointer)(x) for x in arguments]
        return getattr(self.library, f"arm_{name}")(*given)

    def along(self, q, dq, ddq, dt, without=0):
        self.library.arm_reset(pointer(self.state))
        results = [self.call("step", self.state, *row, without) for row in zip(q, dq, ddq, dt, strict=True)]
        assert not any(status for status, _ in results)
        return np.array([torque for _, torque in results])

    def start_guard(self, period, **settings):
        values = np.zeros(6 * self.count + 3)
        self.library.arm_guard_defaults(pointer(values), ctypes.c_double(period))
        for key, value in settings.items():
            values[:-3].reshape(6, -1)[GUARD_KEYS.index(key)] = value
        return self.library.arm_guard_start(pointer(self.guard), pointer(values))
