"""Jobs on a model that is already fitted."""

from pathlib import Path
from typing import Any

from torquefit._files import PathLike, check_outputs, write_files
from torquefit._progress import notify
from torquefit.export import to_mjcf, to_urdf
from torquefit.identify import assess
from torquefit.logs import Episodes, only_recording, recordings, write_csv
from torquefit.model import Errors, Model
from torquefit.report import errors_as_data


def evaluate(model: Model, episodes: Episodes) -> dict[str, Any]:
    """RMS errors per joint of the model, its exports and the URDF, as `evaluate --json` prints them."""
    return errors_as_data(measure(model, episodes))


def measure(model: Model, episodes: Episodes) -> Errors:
    errors, _, notices = assess(model._fitted, list(recordings(episodes)))
    notify(notices)
    return errors


def export_urdf(model: Model, path: PathLike) -> None:
    """Writes the fitted URDF: the original, with new inertias, damping and friction."""
    write_files({Path(path): to_urdf(model._fitted.variants["urdf_export"])}, model._files)


def export_mjcf(model: Model, path: PathLike, *, into: PathLike | None = None) -> None:
    """Writes the fitted MJCF: a new one, or a copy of `into` with the fitted values put in."""
    dynamics = model._fitted.variants["mjcf_export"]
    if into is None:
        write_files({Path(path): to_mjcf(dynamics)}, model._files)
    else:
        from torquefit.export._into import into_mjcf

        write_files({Path(path): into_mjcf(dynamics, Path(into), Path(path))}, [*model._files, Path(into)])


def write_prediction(model: Model, episode: Episodes, path: Path) -> None:
    recording = only_recording(episode)
    inputs = [*model._files, *recording.files]
    check_outputs([path], inputs)
    torque = model.predict(episode)
    columns = {f"{joint}_torque": column for joint, column in zip(model.joints, torque.T, strict=True)}
    write_files({path: write_csv({"time": recording.load([], [])["time"], **columns})}, inputs)
