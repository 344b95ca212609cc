"""One log of three joints, and the means to save it in some form and compare what is read."""

import polars as pl
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import TrueArm, random_urdf

NAMES = ["waist", "shoulder", "elbow"]
URDF = random_urdf(3)
ARM = TrueArm.near(URDF)
LOG = ARM.log(1, seconds=20)
TIME, Q, DQ, TAU = (LOG[key] for key in ("time", "position", "velocity", "torque"))
STATE = {"position": Q, "velocity": DQ, "torque": TAU}


@pytest.fixture
def robot(load_urdf):
    text = URDF
    for k, name in enumerate(NAMES):
        text = text.replace(f'name="j{k}"', f'name="{name}"')
    return load_urdf(text)


@pytest.fixture
def csv(tmp_path):
    def csv(columns, **options):
        pl.DataFrame(columns).write_csv(tmp_path / "log.csv", **options)
        return tmp_path / "log.csv"

    return csv


def spread(pattern, values, first=0):
    """`pattern` has {name} or {k} in the joint's place."""
    return {pattern.format(name=name, k=k + first): values[:, k] for k, name in enumerate(NAMES)}


PLAIN = spread("{name}_position", Q) | spread("{name}_torque", TAU)


def assert_same(path, robot=None, rows=slice(None), **log):
    (episode,) = tf.read(path, robot=robot, setup={"log": log} if log else None)
    order = [episode.joints.index(name) for name in NAMES]
    assert_allclose(episode.time - episode.time[0], TIME[rows] - TIME[rows][0], atol=1e-6)
    assert_allclose(episode.position[:, order], Q[rows], atol=1e-8)
    assert_allclose(episode.torque[:, order], TAU[rows], atol=1e-8)
    return episode
