"""Hands runs to an engine, one or many at a time."""

from collections.abc import Iterable, Iterator
from itertools import islice

from torquefit.base.errors import DataError, InputError, suggest
from torquefit.kernels import in_threads, thread_count
from torquefit.robot import quiet_mujoco
from torquefit.sim._gazebo import gazebo
from torquefit.sim._loop import check_stable, run_in_python
from torquefit.sim._mujoco import MujocoStepper, run_in_mujoco
from torquefit.sim._run import Record, Run

ENGINES = ("mujoco", "gazebo")
_RUNS_PER_THREAD = 8


def record(run: Run, engine: str = "mujoco") -> Record:
    """Simulate one run in the engine "mujoco" or "gazebo", and return what its sensors gave.

    Raises:
        InputError: If the engine is unknown or missing, or cannot simulate this run.
        DataError: If the run diverges.
    """
    (outcome,) = record_many([run], engine)
    if isinstance(outcome, DataError):
        raise outcome
    return outcome


def record_many(runs: Iterable[Run], engine: str = "mujoco") -> Iterator[Record | DataError]:
    """Each run's record, or why it diverged, in order. The arms may differ in any way.

    Runs are taken a few at a time, so a generator of them keeps memory flat. Those that need Python
    between steps go one by one, since in threads they would only wait for each other.
    """
    if engine not in ENGINES:
        raise InputError(
            "engine", f"'{engine}' is not an engine.", suggest(str(engine), ENGINES), code="bad-argument"
        )

    def attempt(run: Run) -> Record | DataError:
        try:
            if engine == "gazebo":
                with gazebo(run) as stepper:
                    states = run_in_python(run, stepper)
            else:
                states = run_in_python(run, MujocoStepper(run)) if run.needs_python else run_in_mujoco(run)
            check_stable(run, states)
        except DataError as error:
            return error
        return Record.of(run, states)

    waiting = iter(runs)
    while group := list(islice(waiting, _RUNS_PER_THREAD * thread_count())):
        shared = [run for run in group if engine == "gazebo" or not run.needs_python]
        with quiet_mujoco():
            done = dict(zip(shared, in_threads(attempt, shared), strict=True))
            outcomes = [done[run] if run in done else attempt(run) for run in group]
        yield from outcomes
