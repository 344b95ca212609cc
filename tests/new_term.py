"""Run by `test_tick.py` on a copy of the package that has one more drive term, "seal"."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import TrueArm, multisine, random_urdf, rms
from tests.routes import ROUTES, along
from torquefit.excitation._information import Information
from torquefit.model import terms

SIZES = np.array([1.5, 0.8, 1.1])


def seal(q, dq):
    return SIZES * np.arctan(dq / 0.3) * np.log1p(4 * q.clip(0) ** 1.5)


def main():
    folder = Path.cwd()
    (folder / "arm.urdf").write_text(random_urdf(3))
    robot, arm = (
        tf.Robot.load("arm.urdf", setup={"workspace": {"floor": False}}),
        TrueArm.near(random_urdf(3)),
    )
    logs = [arm.log(seed) for seed in (1, 2, 3)]
    for log in logs:
        log["torque"] += seal(log["position"], log["velocity"])
    tf.fit(robot, [tf.Episode(arm.joints, **log) for log in logs]).save("model.tfit")
    model = tf.load("model.tfit")
    assert_allclose(model.parameters.filter(name="seal")["value"], SIZES, rtol=0.05)
    assert "arctan(dq/0.3)·log1p(4·where(q > 0, |q|^1.5, 0))" in " ".join(str(model).split())

    q, dq, ddq = multisine(np.arange(1000) / 100, 3, seed=9)
    dt, truth = np.full(1000, 0.01), arm.torque(q, dq, ddq) + seal(q, dq)
    batch = model._fitted.dynamics.torque((q, dq, ddq), elapsed=dt)
    assert (rms(batch - truth) < 0.1 * rms(seal(q, dq))).all()
    for name, route in ROUTES.items():
        assert_allclose(along(route(model, folder), q, dq, ddq, dt), batch, rtol=0, atol=1e-9, err_msg=name)

    def designed():
        information = Information(robot._arm, np.random.default_rng(0).normal(size=(3, 500, 3)), np.ones(3))
        return len(information.known), tf.excite(robot, seconds=8, accept="unchecked-links").position

    unknowns, motion = designed()
    del terms.KINDS["seal"]
    fewer, other = designed()
    assert unknowns == fewer + 3
    assert np.abs(motion - other).max() > 0.05


if __name__ == "__main__":
    main()
