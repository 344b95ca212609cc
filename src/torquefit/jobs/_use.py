"""Jobs on a model that is already fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from torquefit.base.files import check_outputs, write_files
from torquefit.base.progress import notify
from torquefit.identify import assess
from torquefit.jobs._prepare import prepare_for_test
from torquefit.jobs._replay import Replay, replay_logs
from torquefit.logs import Episodes, only_recording, recordings, write_csv
from torquefit.model import Errors, Model, error_table, fitted_of
from torquefit.prepare import held_out
from torquefit.report import errors_as_data


@dataclass(frozen=True)
class Evaluation:
    errors: Errors
    replay: Replay | None

    def data(self) -> dict[str, Any]:
        return errors_as_data(self.errors) | (
            {"replay": msgspec.to_builtins(self.replay)} if self.replay else {}
        )

    def text(self) -> str:
        replayed = [self.replay.text()] if self.replay else []
        return "\n\n".join([self.errors.verdict(), error_table(self.errors), *replayed])


def evaluate(
    model: Model, episodes: Episodes, *, accept: str | Sequence[str] = (), replay: bool = False
) -> dict[str, Any]:
    """RMS errors per joint of the model, its exports and the URDF, as `evaluate --json` prints them.

    With `replay`, that key holds the position errors of the new MJCF and the URDF, driven by the logs.
    """
    return measure(model, episodes, accept, replay).data()


def measure(model: Model, episodes: Episodes, accept: str | Sequence[str], replay: bool) -> Evaluation:
    fitted = fitted_of(model)
    logs = prepare_for_test(
        fitted.arm, held_out(recordings(episodes)), accept, fitted.results.estimated_gains
    ).logs
    errors, _, notices = assess(fitted, logs)
    notify(notices)
    return Evaluation(errors, replay_logs(fitted, logs) if replay else None)


def write_prediction(model: Model, episode: Episodes, path: Path, accept: Sequence[str]) -> None:
    arm = fitted_of(model).arm
    recording = only_recording(episode).on(arm)
    inputs = [*model._files, *recording.files]
    check_outputs([path], inputs)
    torque, time = model.predict(episode, accept=accept), recording.every_time()
    columns = {f"{joint}_torque": column for joint, column in zip(model.joints, torque.T, strict=True)}
    write_files({path: write_csv({"time": time, **columns})}, inputs)
