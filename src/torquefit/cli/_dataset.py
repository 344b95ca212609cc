from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from torquefit.base.errors import InputError
from torquefit.cli._options import AsJson, SetupFile
from torquefit.cli._robot import XacroArguments, optional_robot
from torquefit.cli._terminal import complain, say, show

if TYPE_CHECKING:
    from torquefit.logs.manifest import Entry

app = Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="""Keep logs in a folder with their labels, roles and history. The folder is a LOG itself.

    Example: torquefit dataset add data/ logs/ --robot arm.urdf
    """,
)


class Role(StrEnum):
    TRAIN = "train"
    TEST = "test"


class TaskOutcome(StrEnum):
    SUCCESS = "success"
    FAILURE = "failure"
    ABORTED = "aborted"
    UNKNOWN = "unknown"


class Validity(StrEnum):
    VALID = "valid"
    INVALID = "invalid"
    UNKNOWN = "unknown"


class Hardware(StrEnum):
    OK = "ok"
    DEGRADED = "degraded"
    FAULT = "fault"
    UNKNOWN = "unknown"


class Format(StrEnum):
    CSV = "csv"
    PARQUET = "parquet"


Folder = Annotated[Path, Argument(metavar="DATASET", help="The dataset's folder.")]
Episodes = Annotated[list[str], Argument(metavar="EPISODE...", help="Numbers or names, as list shows them.")]
OutcomeFlag = Annotated[TaskOutcome | None, Option(help="How the task ended.")]
ValidityFlag = Annotated[Validity | None, Option(help="Whether the data is right. Invalid is not used.")]
HardwareFlag = Annotated[Hardware | None, Option(help="The state that the robot was in.")]
RobotId = Annotated[str | None, Option(metavar="TEXT", help="Which robot, such as its serial number.")]
Payload = Annotated[str | None, Option(metavar="TEXT", help="The tool or load that it carried.")]
Task = Annotated[str | None, Option(metavar="TEXT", help="What it was doing.")]
Software = Annotated[str | None, Option(metavar="TEXT", help="The controller or policy, and its version.")]


@app.command()
def add(
    dataset: Folder,
    logs: Annotated[list[Path], Argument(metavar="LOG...", help="Logs, or folders of them.")],
    robot: Annotated[
        Path | None, Option("--robot", metavar="ROBOT", help="The arm's URDF, to check the logs against.")
    ] = None,
    setup: SetupFile = None,
    arguments: XacroArguments = None,
    role: Annotated[Role | None, Option(help="A fit only scores test episodes.  [default: train]")] = None,
    outcome: OutcomeFlag = None,
    validity: ValidityFlag = None,
    hardware: HardwareFlag = None,
    robot_id: RobotId = None,
    payload: Payload = None,
    task: Task = None,
    software: Software = None,
    clock: Annotated[str | None, Option(metavar="TEXT", help="Where the timestamps came from.")] = None,
    frame: Annotated[
        list[str] | None, Option(metavar="CHANNEL=FRAME", help="The frame of a channel. May be repeated.")
    ] = None,
) -> None:
    """Check logs and store them, with their raw files. The first add creates the dataset.

    Example: torquefit dataset add data/ run7.bag --role test --outcome failure --payload "2 kg"
    """
    from torquefit.jobs.dataset import UserMetadata, add

    values = _given(outcome=outcome, validity=validity, hardware=hardware, clock=clock)
    values |= _given(robot=robot_id, payload=payload, task=task, software=software)
    given = UserMetadata(role.value if role else None, values, _frames(frame or []))
    result = add(dataset, logs, given, setup, optional_robot(robot, setup, arguments))
    for entry in result.present:
        say(f"Already there as {entry.title}. 'torquefit dataset label' changes its labels.")
    shown: set[tuple[str, str | None]] = set()  # The episodes of one log tend to share their faults.
    for entry in result.added:
        say(f"Added {entry.title} as {entry.role}: {entry.signals.rows:,} rows, {entry.seconds:.1f} s.")
        faults = [finding for finding in entry.findings if finding.severity != "info"]
        for fault in faults:
            if (fault.code, fault.joint) not in shown:
                complain(f"  {fault.severity}: [{fault.code}] {fault.message}")
        if again := dict.fromkeys(fault.code for fault in faults if (fault.code, fault.joint) in shown):
            complain(f"  Here too: {', '.join(again)}.")
        shown |= {(fault.code, fault.joint) for fault in faults}
        if entry.unfit:
            complain(f"  {entry.unfit}")


@app.command("list")
def list_episodes(
    dataset: Folder,
    as_json: AsJson = False,
) -> None:
    """Show every episode, and sum up the outcomes.

    Example: torquefit dataset list data/
    """
    from torquefit.jobs.dataset import listing, listing_text

    show(listing(dataset), as_json, listing_text(dataset))


@app.command()
def label(
    dataset: Folder,
    episodes: Episodes,
    role: Annotated[Role | None, Option(help="A fit only scores test episodes.")] = None,
    outcome: OutcomeFlag = None,
    validity: ValidityFlag = None,
    hardware: HardwareFlag = None,
    robot_id: RobotId = None,
    payload: Payload = None,
    task: Task = None,
    software: Software = None,
) -> None:
    """Change episodes' labels, role or identifiers. The old values stay in their history.

    Example: torquefit dataset label data/ 3 4 --outcome failure --hardware degraded
    """
    from torquefit.jobs.dataset import label

    values = _given(role=role, outcome=outcome, validity=validity, hardware=hardware)
    values |= _given(robot=robot_id, payload=payload, task=task, software=software)
    if not values:
        raise InputError(
            "label",
            "No change was given.",
            "Give --outcome, --validity, --hardware or --role.",
            code="bad-argument",
        )
    _tell("Labelled", label(dataset, episodes, values))


@app.command()
def exclude(
    dataset: Folder,
    episodes: Episodes,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Why they are left out.")] = None,
    undo: Annotated[bool, Option("--undo", help="Take them back.")] = False,
) -> None:
    """Leave episodes out of fits and exports. Nothing is deleted.

    Example: torquefit dataset exclude data/ 5 --reason "cable caught on the wrist"
    """
    from torquefit.jobs.dataset import exclude

    if undo and reason is not None:
        raise InputError(
            "--undo", "It takes no reason.", "Give either --reason or --undo.", code="bad-argument"
        )
    if not undo and not (reason or "").strip():
        raise InputError(
            "exclude", "An exclusion needs a reason.", "Give --reason TEXT, or --undo.", code="bad-argument"
        )
    _tell("Took back" if undo else "Excluded", exclude(dataset, episodes, reason))


@app.command()
def export(
    dataset: Folder,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new folder for the files.")],
    to: Annotated[Format, Option(help="The format to write.")] = Format.CSV,
    role: Annotated[Role | None, Option(help="Only episodes with this role.")] = None,
    outcome: Annotated[list[TaskOutcome] | None, Option(help="Only this outcome. May be repeated.")] = None,
) -> None:
    """Write the episodes in use as plain logs, with their labels and other channels.

    Example: torquefit dataset export data/ -o plain/ --to parquet --outcome success
    """
    from torquefit.jobs.dataset import export

    count = len(export(dataset, output, to, role, outcome or []))
    complain(f"Wrote {count} {'episode' if count == 1 else 'episodes'} to {output}")


def _given(**flags: str | None) -> dict[str, str]:
    return {name: str(value) for name, value in flags.items() if value is not None}


def _frames(pairs: Iterable[str]) -> Mapping[str, str]:
    frames = {}
    for pair in pairs:
        channel, _, frame = pair.rpartition("=")
        if not channel or not frame:
            raise InputError(
                "--frame",
                f"'{pair}' is not CHANNEL=FRAME.",
                "Write it as in wrench=tool0.",
                code="bad-argument",
            )
        frames[channel] = frame
    return frames


def _tell(verb: str, entries: Iterable["Entry"]) -> None:
    for entry in entries:
        say(f"{verb} {entry.title}.")
