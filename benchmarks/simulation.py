"""The figures of docs/simulation.md: python -m benchmarks.simulation [speed] [loop] [replay] [engines]"""

import logging
import sys
import time
from statistics import geometric_mean

import mujoco
import numpy as np
from mujoco import rollout

import torquefit as tf
from tests.shared import ARMS, CASES, fit_case
from tests.simulated import DEMO_URDF, demo_scenario, disagreements, tracking_gain
from torquefit import sim
from torquefit.kernels import thread_count
from torquefit.sim._mujoco import with_servos

ROBOTS, SECONDS, ROUNDS = 32, 10.0, 5


def speed():
    """Ours starts from parameters and ends at noisy logs. The bare rollout gets everything ready made."""
    arm = tf.Robot.load(DEMO_URDF)._arm
    plans = [sim.multisine(arm, SECONDS, np.random.default_rng(seed)) for seed in range(ROBOTS)]
    scenario = demo_scenario()

    def runs(**more):
        for seed, plan in enumerate(plans):
            yield sim.SimulatedArm.load(
                arm, scenario | {"arm": scenario["arm"] | {"seed": seed, **more}}
            ).run(plan, seed=seed)

    models, starts, controls = zip(*map(with_servos, runs()), strict=True)
    whole = mujoco.mjtState.mjSTATE_FULLPHYSICS
    states, controls = np.empty((ROBOTS, mujoco.mj_stateSize(models[0], whole))), np.array(controls)
    for model, data, state in zip(models, starts, states, strict=True):
        mujoco.mj_getState(model, data, state, whole)
    spare = [mujoco.MjData(models[0]) for _ in range(thread_count())]

    def ours():
        assert all(isinstance(outcome, sim.Record) for outcome in sim.record_many(runs()))

    def bare():
        rollout.rollout(models, spare, states, controls)

    best = np.min([[_timed(ours), _timed(bare)] for _ in range(ROUNDS)], axis=0)
    steps = ROBOTS * len(plans[0].q)
    print(f"{ROBOTS} different arms, {SECONDS:g} s each, on {thread_count()} threads; best of {ROUNDS}")
    for clock, (own, peer) in zip(("a second", "a CPU second"), steps / best.T, strict=True):
        print(f"steps {clock:13} ours {own:9,.0f}   mujoco.rollout {peer:9,.0f}   ratio {own / peer:.2f}")
    seconds, _ = _timed(lambda: sim.record(next(runs(stribeck=0.1))))
    print(f"steps a second, one arm with Stribeck friction: {len(plans[0].q) / seconds:,.0f}")


def loop():
    robot = tf.Robot.load(DEMO_URDF)
    design = tf.excite(robot, seconds=30)
    print("controller's gravity  motion      tracking gain: mean, worst joint")
    for added in ("none", "urdf", "exact"):
        scenario = demo_scenario(controller={"adds_gravity": added})
        model = tf.fit(robot, tf.simulate(robot, design, scenario=scenario))
        for motion in ("multisine", "waypoints"):
            gain = tracking_gain(robot, model, scenario, motion, seconds=15)
            print(f"{added:22}{motion:12}{geometric_mean(gain):6.1f}{gain.min():6.1f}")


def replay():
    robot, scenario = tf.Robot.load(DEMO_URDF), demo_scenario()
    model = tf.fit(robot, tf.simulate(robot, "multisine", scenario=scenario))
    jobs = {"simulated": (model, tf.simulate(robot, "waypoints", scenario=scenario, seconds=15, seed=1))}
    if ARMS.is_dir():
        jobs |= {name: (fit_case(name, None), tf.read(ARMS / "cases" / name / "test")) for name in CASES}
    for name, job in jobs.items():
        errors = tf.evaluate(*job, replay=True)["replay"]
        old, new = (1000 * geometric_mean(errors[key]) for key in ("urdf", "mjcf"))
        print(f"{name:16} mrad: URDF {old:6.2f}   MJCF {new:6.2f}   ratio {errors['mjcf_to_urdf']:.2f}")


def engines():
    robot, scenario = tf.Robot.load(DEMO_URDF), demo_scenario(arm={"rotor_inertia": 0})
    shares = disagreements(robot, scenario, seconds=30)
    worst = max(shares, key=shares.get)
    print(
        f"{len(shares)} parameters: median {np.median([*shares.values()]):.2%}, {worst} {shares[worst]:.2%}"
    )


def _timed(work):
    wall, processor = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - processor


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {part.__name__: part for part in (speed, loop, replay, engines)}
    for name in sys.argv[1:] or parts:
        try:
            parts[name]()
        except tf.InputError as error:
            print(f"{name} is not measured. {error}")
