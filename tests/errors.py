"""Expect an error by its code and place, whatever its wording."""

from contextlib import contextmanager

import pytest

import torquefit as tf


@contextmanager
def raises(code, place=None, kind=tf.InputError):
    with pytest.raises(kind) as caught:
        yield caught
    assert caught.value.code == code, caught.value
    assert place is None or caught.value.place == str(place), caught.value
