"""One log in the forms that tools and people save it in. Each gives the same numbers, or stops by name."""

import json
import math
import tomllib
from datetime import datetime, timedelta

import h5py
import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose
from scipy import constants

import torquefit as tf
from tests.arms import TrueArm, random_urdf
from tests.errors import raises

NAMES = ["waist", "shoulder", "elbow"]
URDF = random_urdf(3)
ARM = TrueArm.near(URDF)
LOG = ARM.log(1, seconds=20)
TIME, Q, DQ, TAU = (LOG[key] for key in ("time", "position", "velocity", "torque"))
STATE = {"position": Q, "velocity": DQ, "torque": TAU}
LBF = constants.pound_force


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


@pytest.mark.parametrize(
    ("unit", "size"),
    [
        *((x, LBF * constants.foot) for x in (" [lbf·ft]", " (ft-lb)", "_lb_ft", "_ftlbs", " [foot pounds]")),
        *((x, LBF * constants.inch) for x in (" [in-lbf]", "_lbin", " [lbf*in]")),
        *((x, LBF * constants.inch / 16) for x in (" (oz-in)", "_ozin")),
        *((x, constants.g / 100) for x in (" [kgf·cm]", "_kgcm")),
        *((x, 1e-3) for x in (" [N mm]", "_mNm", " [millinewton metres]")),
    ],
)
@pytest.mark.parametrize("named", [False, True])
def test_torque_units(csv, robot, unit, size, named):
    columns = {"time": TIME} | spread("{name}_position", Q) | spread("{name}_torque" + unit, TAU / size)
    assert_same(csv(columns), robot if named else None)


@pytest.mark.parametrize(
    ("unit", "size"),
    [
        *((x, math.tau / 60) for x in (" [1/min]", "_rpm", " (rev/min)", " [min^-1]")),
        *((x, 1) for x in (" [1/s]", " [rad·s⁻¹]", " [rad s-1]")),
        *((x, constants.degree) for x in ("_dps", " [°/sec]", "_deg_per_s")),
        (" [deg/min]", constants.degree / 60),
        ("_rps", math.tau),
    ],
)
def test_velocity_units(csv, unit, size):
    episode = assert_same(csv({"time": TIME} | PLAIN | spread("{name}_vel" + unit, DQ / size)))
    assert_allclose(episode.velocity, DQ, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "size"), [("time [min]", 60), ("Time (h)", 3600), ("t_minutes", 60), ("Time (in ms)", 1e-3)]
)
def test_time_units(csv, name, size):
    assert_same(csv({name: TIME / size} | PLAIN))


@pytest.mark.parametrize("unit", [" [% rated]", "_pct", "_counts", " (LSB)", " [dyn·cm]", " [lbf]", " [‰]"])
def test_a_unit_that_is_stated_and_unknown_stops(csv, robot, unit):
    path = csv({"time": TIME} | spread("{name}_position", Q) | spread("{name}_torque" + unit, TAU / 4))
    with raises("unknown-unit"):
        assert_same(path, robot)
    assert_same(path, robot, torque={"unit": "Nm", "scale": 4})


@pytest.mark.parametrize("name", ["time [cycles]", "time [4 ms]", "time_s [4 ms]"])
def test_an_unknown_unit_of_time_stops_until_it_has_a_scale(csv, name):
    path = csv({name: TIME * 250} | PLAIN)
    with raises("unknown-unit"):
        assert_same(path)
    assert_same(path, time={"scale": 0.004})


def test_a_gain_is_per_count_of_a_drives_unit_and_does_not_hide_a_factor(csv):
    motion = {"time": TIME} | spread("{name}_position", Q)
    assert_same(csv(motion | spread("{name}_current [ticks]", TAU / 2)), current={"gain": 2})
    path = csv(motion | spread("{name}_current [0.1 A]", 10 * TAU / 2))
    with raises("unknown-unit"):
        assert_same(path, current={"gain": 2})
    assert_same(path, current={"gain": 2, "scale": 0.1})


def test_a_column_that_the_setup_names_keeps_its_unit_and_is_converted_once(csv):
    size = LBF * constants.foot
    path = csv({"time": TIME} | spread("{name}_position", Q) | spread("Moment {k} [lbf ft]", TAU / size))
    assert_same(path, torque={"columns": "5-7"})
    assert_same(path, torque={"columns": "5-7", "scale": 1.3558179483314004})


@pytest.mark.parametrize(
    "form",
    [
        "%d.%m.%Y %T.%f",
        "%m/%d/%Y %I:%M:%S.%f %p",
        "%d/%m/%y %T,%f",
        "%Y/%m/%d %T.%f",
        "%d-%b-%Y %T.%f",
        "%B %d, %Y %T.%f",
        "%T.%f",
        "%M:%S.%f",
    ],
)
@pytest.mark.parametrize("day", [4, 12, 31])
def test_clock_stamps_across_midnight(csv, form, day):
    start = datetime(2025, 3, day, 23, 59, 52)
    stamps = [(start + timedelta(seconds=t)).strftime(form) for t in TIME]
    assert_same(csv({"time": stamps} | PLAIN, separator=";"))


@pytest.mark.parametrize("mark", ["#", "% ", "// "])
@pytest.mark.parametrize("clock", [{"time": TIME}, {}])
def test_rows_that_are_commented_out_are_not_read_and_move_no_time(csv, mark, clock):
    path = csv({"label": ["a"] * len(TIME)} | clock | PLAIN)
    lines, out = path.read_text().splitlines(), [1, 500, 501, 502]
    path.write_text("\n".join(mark * (k in out) + line for k, line in enumerate(lines)))
    (episode,) = tf.read(path, setup={"log": {} if clock else {"rate": 100}})
    rows = episode._recording.load(NAMES, ["position"])
    assert_allclose(rows["time"] - rows["time"][0], np.delete(TIME, np.subtract(out, 1)) - 0.01, atol=1e-9)
    assert_allclose(rows["position"], np.delete(Q, np.subtract(out, 1), axis=0))


def by_name(k):
    """Every other message has its joints the other way round."""
    way = slice(None, None, 1 if k % 2 else -1)
    return {"name": NAMES[way], "position": Q[k, way].tolist(), "effort": TAU[k, way].tolist()}


RECORDS = {
    "flat": lambda k: {"time": TIME[k]} | {key: x[k] for key, x in PLAIN.items()},
    "arrays": lambda k: {"t": TIME[k], "state": {"q": Q[k].tolist(), "tau": TAU[k].tolist()}},
    "messages": lambda k: {"header": {"stamp": {"sec": k // 100, "nanosec": k % 100 * 10**7}}} | by_name(k),
    "objects": lambda k: {
        "timestamp": (datetime(2025, 1, 1) + timedelta(seconds=TIME[k])).isoformat(),
        "joints": [{"name": name, "pos": Q[k, j], "torque": str(TAU[k, j])} for j, name in enumerate(NAMES)],
    },
}


@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_json(tmp_path, robot, record):
    records, path = [record(k) for k in range(len(TIME))], tmp_path / "log"
    lines = [json.dumps(x) for x in ({"event": "start"}, *records)]
    for text in (
        "\n".join(lines),
        json.dumps(records, indent=1),
        json.dumps({"robot": "a", "rows": records}),
    ):
        path.write_text(text)
        assert_same(path, robot)


def test_a_cut_json_line_costs_only_its_row(tmp_path, robot):
    path = tmp_path / "log.jsonl"
    path.write_text("\n".join(json.dumps(RECORDS["flat"](k)) for k in range(len(TIME)))[:-20])
    assert [f["code"] for f in tf.check(tf.read(path)) if f["severity"] != "info"] == ["bad-value"]


def test_arrays_go_by_the_names_that_their_file_lists(tmp_path, csv, robot):
    arrays = {"time": TIME, "q": Q[:, ::-1], "tau": TAU[:, ::-1]}
    np.savez(tmp_path / "log.npz", joint_names=NAMES[::-1], **arrays)
    lists = {key: x.tolist() for key, x in arrays.items()}
    (tmp_path / "log.json").write_text(json.dumps({"joints": NAMES[::-1]} | lists))
    with h5py.File(tmp_path / "log.h5", "w") as file, h5py.File(tmp_path / "attribute.h5", "w") as other:
        file.update(arrays | {"meta/joint_names": NAMES[::-1]})
        other.update(arrays)
        other.attrs["joint_names"] = NAMES[::-1]
    pl.DataFrame(lists | {"name": [NAMES[::-1]] * len(TIME)}).write_parquet(tmp_path / "log.parquet")
    numbered = {"time": TIME} | spread("position_{k}", Q[:, ::-1]) | spread("effort_{k}", TAU[:, ::-1])
    csv({"name": [str(NAMES[::-1])] * len(TIME)} | numbered)
    for name in ("log.npz", "log.json", "log.h5", "attribute.h5", "log.parquet", "log.csv"):
        assert_same(tmp_path / name, robot)
    with raises("ambiguous"):
        tf.read(csv({"name": [str(by_name(k)["name"]) for k in range(len(TIME))]} | numbered))


def test_a_workbook_with_a_title_units_dates_and_other_sheets(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "log.xlsx") as book:
        book.add_worksheet("About").write_row(0, 0, ["Recorded on", "Monday"])
        book.add_worksheet("Gains").write_row(0, 0, [1, 2, 3])
        sheet, clock = book.add_worksheet("Run"), book.add_format({"num_format": "hh:mm:ss.000"})
        sheet.write(0, 0, "Second run")
        sheet.write_row(2, 1, ["Time", *PLAIN])
        sheet.write_row(3, 1, ["", *["deg"] * 3, *["Nm"] * 3])
        for k in range(300):
            sheet.write_datetime(4 + k, 1, datetime(2025, 3, 1) + timedelta(seconds=TIME[k]), clock)
            sheet.write_row(4 + k, 2, [*np.degrees(Q[k]), *TAU[k]])
    assert "Gains" in assert_same(path, rows=slice(300))._recording.guesses[0]
    path.write_bytes(path.read_bytes()[:-200])
    with raises("damaged-file"):
        tf.read(path)


def test_json_and_workbooks_beside_other_logs_are_passed_over_with_a_word(tmp_path, csv, caplog):
    pl.DataFrame({"time": TIME} | PLAIN).write_excel(tmp_path / "copy.xlsx")
    assert_same(tmp_path)
    (tmp_path / "settings.json").write_text('{"gains": [1, 2, 3]}')
    csv({"time": TIME} | PLAIN)
    assert assert_same(tmp_path).name.endswith("log.csv")
    assert "copy.xlsx" in caplog.text


@pytest.mark.parametrize(("frame", "velocity"), [("", True), ("base_link", False)])
def test_ros2_topic_echo(tmp_path, frame, velocity):
    def row(k):
        names, q, tau = by_name(k).values()
        dq = DQ[k, [NAMES.index(name) for name in names]] if velocity else [""]
        return ",".join(map(str, [k // 100, k % 100 * 10**7, frame, *names, *q, *dq, *tau]))

    lines = [*map(row, range(len(TIME))), row(0)[:40]]
    lines.insert(70, "A message was lost!!!")
    (tmp_path / "log.csv").write_text("\n".join(lines))
    assert (assert_same(tmp_path / "log.csv").velocity is not None) == velocity


def test_plotjuggler_with_split_stamps_among_other_topics(csv):
    late = np.random.default_rng(0).uniform(0, 0.008, len(TIME))
    columns = {"time": 50 + TIME + late, "/arm/header/stamp/nanosec": np.round(TIME % 1 * 1e9)}
    columns |= {"/arm/header/stamp/sec": 50 + TIME // 1}
    columns |= spread("/arm/{name}/position", Q) | spread("/arm/{name}/effort", TAU)
    other = pl.DataFrame({"time": 50.0001 + TIME, "/force/x": 1.0})
    assert_same(csv(pl.concat([pl.DataFrame(columns), other], how="diagonal").sort("time")))


@pytest.mark.parametrize("form", ["{}_{{k}}", "field.{}{{k}}", "{}[{{k}}]", "state/{}.{{k}}"])
def test_every_field_of_a_frankas_state(csv, robot, form):
    fields = {
        "theta": Q + 0.01,
        "q_d": Q + 0.1,
        "q": Q,
        "dq_d": 0 * Q,
        "dq": DQ,
        "dtheta": DQ,
        "tau_J_d": 0 * Q,
    }
    fields |= {"tau_J": TAU, "dtau_J": Q, "tau_ext_hat_filtered": Q, "O_T_EE": Q}
    columns = {"%time": np.round(1e9 * (1.7e3 + TIME))}
    for name, values in fields.items():
        columns |= spread(form.format(name), values)
    episode = assert_same(csv(columns), robot)
    assert_allclose(episode.velocity, DQ)
    assert_allclose(episode.command, Q + 0.1)


def test_a_droid_trajectory(tmp_path, robot):
    late = np.random.default_rng(0).integers(0, 4, len(TIME)) + np.round(1.7e12 + 1e3 * TIME)
    state = {"joint_positions": Q, "joint_velocities": DQ, "motor_torques_measured": TAU}
    state |= {"joint_torques_computed": TAU / 9, "prev_joint_torques_computed_safened": TAU / 8}
    state |= {"cartesian_position": Q + 1, "gripper_position": TIME, "prev_command_successful": TIME > 0}
    stamps = {"control/step_start": late, "cameras/12_estimated_capture": late - 40, "skip_action": TIME < 0}
    stamps |= {"robot_state/robot_timestamp_seconds": 1.7e9 + TIME // 1}
    stamps |= {"robot_state/robot_timestamp_nanos": np.round(TIME % 1 * 1e9)}
    with h5py.File(tmp_path / "trajectory.h5", "w") as file:
        file.update({f"{x}/robot_state/{k}": v for x in ("action", "observation") for k, v in state.items()})
        file.update({f"observation/timestamp/{key}": values for key, values in stamps.items()})
        file.update(
            {"action/joint_position": Q + 0.1, "action/joint_velocity": Q, "action/gripper_position": TIME}
        )
    assert_allclose(assert_same(tmp_path / "trajectory.h5", robot).command, Q + 0.1)


def test_clocks_that_disagree_are_asked_about(csv):
    with raises("ambiguous"):
        assert_same(csv({"sim_time": TIME, "wall_time": 1.4 * TIME} | PLAIN))


def test_numbered_labels_are_not_put_in_the_order_of_joints_that_are_numbered_otherwise(csv, load_urdf):
    text = URDF.replace('name="j0"', 'name="axis_3"').replace('name="j', 'name="axis_')
    with raises("unknown-joint"):
        tf.check(tf.read(csv({"time": TIME} | spread("q_J{k}", Q, 1))), load_urdf(text))


@pytest.mark.parametrize("suffix", ["csv", "npy"])
def test_a_clock_in_a_file_of_its_own(tmp_path, robot, suffix):
    for name, values in {"stamps": 1e3 * TIME, "q": Q, "tau": TAU}.items():
        (np.save if suffix == "npy" else np.savetxt)(tmp_path / f"{name}.{suffix}", values)
    files = {"position": {"file": f"q.{suffix}"}, "torque": {"file": f"tau.{suffix}"}}
    assert_same(tmp_path, robot, time={"file": f"stamps.{suffix}", "unit": "ms"}, **files)


def test_an_array_of_nested_structs_in_a_mat_file_of_version_7_3(tmp_path, robot):
    with h5py.File(path := tmp_path / "log.mat", "w", userblock_size=512) as file:
        for k in range(50):
            file.update(
                {f"#refs#/t{k}": [[TIME[k]]], f"#refs#/s{k}/q": Q[[k]], f"#refs#/s{k}/tau": TAU[k, :, None]}
            )
        for field, key in (("time", "t"), ("state", "s")):
            references = [[file[f"#refs#/{key}{k}"].ref for k in range(50)]]
            file.create_dataset(f"log/{field}", data=references, dtype=h5py.ref_dtype)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    assert_same(path, robot, rows=slice(50))


def test_a_log_with_many_doubts_stops_once_with_a_setup_that_reads_it(csv, robot):
    columns = {"sim_time": 2.5 * TIME, "wall_time": TIME}
    columns |= spread("aux_angle_link{k}", np.degrees(Q[::-1])) | spread("angle_link{k}", np.degrees(Q))
    columns |= spread("aux_torque_link{k}", DQ) | spread("torque_link{k}", TAU)
    with raises("ambiguous") as caught:
        tf.fit(robot, tf.read(path := csv(columns)))
    assert_same(path, robot, **tomllib.loads(caught.value.mend.partition("--setup:")[2])["log"])


def test_a_value_that_the_log_cannot_tell_is_only_shown_as_an_example(csv, robot):
    columns = spread("{name}_position", Q) | spread("a_tau_{k}", TAU) | spread("b_tau_{k}", TAU)
    with raises("ambiguous") as caught:
        tf.fit(robot, tf.read(csv(columns)))
    assert "# rate = " in caught.value.mend
    assert tomllib.loads(caught.value.mend.partition("--setup:")[2]) == {
        "log": {"torque": {"columns": "a_tau_{joint}"}}
    }


@pytest.mark.parametrize("name", ["q_" + "9" * 5000, f"q[{'9' * 5000}]", "q_a" * 20_000], ids=range(3))
def test_an_absurd_name_is_no_signal(csv, robot, name):
    assert_same(csv({"time": TIME, name: TIME} | PLAIN), robot)


def test_an_absurd_number_in_a_setup_is_refused(csv, tmp_path):
    (tmp_path / "setup.toml").write_text("log.rate = " + "9" * 5000)
    with raises("damaged-file"):
        tf.read(csv(PLAIN), setup=tmp_path / "setup.toml")


def test_a_plotjuggler_topic_with_no_values_has_no_rows(csv):
    with raises("no-rows"):
        tf.read(
            csv({"time": TIME, "/force/x": TIME, "/force/y": TIME, "/arm/waist/position": [None] * len(TIME)})
        )


@pytest.mark.parametrize(
    "form", ["{name} torque [0.1 Nm]", "{name} torque (10^-1 Nm)", "{name}_torque_0.1Nm"]
)
def test_a_factor_before_a_unit_is_not_dropped(csv, robot, form):
    path = csv({"time": TIME} | spread("{name}_position", Q) | spread(form, 10 * TAU))
    with raises("unknown-unit"):
        assert_same(path, robot)
    assert_same(path, robot, torque={"scale": 0.1})


@pytest.mark.parametrize(
    "form",
    ["{name}_mNm_torque", "{name} (mNm) torque", "{name}_tau_mNm_filt", "{name} torque (measured) [mNm]"],
)
def test_a_unit_anywhere_in_a_name(csv, robot, form):
    assert_same(csv({"time": TIME} | spread("{name}_position", Q) | spread(form, 1e3 * TAU)), robot)


def test_units_and_joints_in_metadata(tmp_path, robot):
    arrays = {"t": 1e3 * TIME, "q": np.degrees(Q[:, ::-1]), "tau": 1e3 * TAU[:, ::-1]}
    units = {"t": "ms", "q": "deg", "tau": "mNm"}
    with h5py.File(tmp_path / "log.h5", "w") as file:
        for key, values in arrays.items():
            file.create_dataset(f"arm/{key}", data=values).attrs["units"] = units[key]
        file["arm"].attrs["joint_names"] = NAMES[::-1]
    about = {"metadata": {"joint_names": NAMES[::-1], "units": units}}
    rows = [{key: x[k].tolist() for key, x in arrays.items()} for k in range(len(TIME))]
    (tmp_path / "rows.json").write_text(json.dumps(about | {"log": {"samples": rows}}))
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, [{"event": "start"}, about, *rows])))
    beside = {key: {"unit": units[key], "values": x.tolist()} for key, x in arrays.items()}
    (tmp_path / "arrays.json").write_text(json.dumps({"joints": NAMES[::-1]} | beside))
    for name in ("log.h5", "rows.json", "log.jsonl", "arrays.json"):
        assert_same(tmp_path / name, robot)


def test_units_in_metadata_hold_for_records_that_name_their_joints(tmp_path, robot):
    rows = [
        {"time": t, "name": NAMES, "position": np.degrees(q).tolist(), "effort": (1e3 * tau).tolist()}
        for t, q, tau in zip(TIME, Q, TAU, strict=True)
    ]
    about = {"units": {"position": "deg", "effort": "mNm"}}
    (tmp_path / "log.json").write_text(json.dumps(about | {"samples": rows}))
    assert_same(tmp_path / "log.json", robot)


def test_units_in_metadata_hold_for_one_file_per_signal(tmp_path, robot):
    (folder := tmp_path / "run").mkdir()
    for key, values, unit in ("q", np.degrees(Q), "deg"), ("tau", 1e3 * TAU, "mNm"):
        with h5py.File(folder / f"{key}.h5", "w") as file:
            file.create_dataset("t", data=1e3 * TIME).attrs["units"] = "ms"
            file.create_dataset(key, data=values).attrs["units"] = unit
    assert_same(folder, robot, position={"file": "q.h5"}, torque={"file": "tau.h5"})


def test_a_list_of_other_names_is_not_taken_for_the_joints(tmp_path, robot):
    np.savez(tmp_path / "log.npz", names=["top", "left", "right"], time=TIME, q=Q, tau=TAU)
    assert_same(tmp_path / "log.npz", robot)


WHOLE, REST = TIME // 1, np.round(TIME % 1, 6)
SECOND = [f"10:00:{t:02.0f}" for t in WHOLE]
CLOCKS = [
    {"stamp_s": WHOLE, "stamp_ns": 1e9 * REST},
    {"stamp_sec": WHOLE, "stamp_msec": 1e3 * REST},
    {"Time": SECOND, "Millisecond": 1e3 * REST},
    {"time_sec": TIME, "time_usec": 1e6 * TIME},
    {"Date": SECOND, "elapsed": TIME},
    {"Start": SECOND[:1] * len(TIME), "time_s": TIME},
    {"Time (seconds since start)": TIME},
    {"timestamp (host)": TIME},
    {"time": [f"0 days 00:00:{t:05.2f}" for t in TIME]},
    {"time": [f"04.03.2025 10:00:{t:05.2f} CET" for t in TIME]},
]


@pytest.mark.parametrize("clock", CLOCKS, ids=lambda clock: " and ".join(clock))
def test_clocks_in_two_columns_or_with_remarks(csv, clock):
    assert_same(csv(clock | PLAIN))


def test_a_full_table_with_slashes_in_its_names_is_no_plotjuggler_export(csv, robot):
    assert_same(
        csv({"time": 1e3 * TIME} | spread("/arm/{name}/position", Q) | spread("/arm/{name}/torque", TAU)),
        robot,
        time={"unit": "ms"},
    )


@pytest.mark.parametrize("joints", [["model", "raw", "supply"], ["Rev1", "Rev2", "Rev3"]])
def test_joints_that_are_named_like_words_or_units(csv, joints):
    form = "{1}_{0}" if joints[0] == "Rev1" else "{0}_{1}"
    columns = {form.format(j, key): x[:, k] for key, x in STATE.items() for k, j in enumerate(joints)}
    (episode,) = tf.read(csv({"time": TIME} | columns))
    assert list(episode.joints) == joints
    assert_allclose([episode.position, episode.torque], [Q, TAU])


def test_a_computed_torque_gives_way_to_a_current(csv, robot):
    columns = spread("q_{k}", Q) | spread("tau_computed_{k}", TAU) | spread("current_{k}", TAU / 5)
    assert tf.read(csv({"time": TIME} | columns), robot=robot)[0].torque is None
