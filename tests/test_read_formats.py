"""One log in the formats and layouts that tools save it in. Each gives the same numbers, or stops by name."""

import json
import tomllib
from datetime import datetime, timedelta

import h5py
import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import torquefit as tf
from tests import log_forms
from tests.errors import raises
from tests.log_forms import DQ, NAMES, PLAIN, STATE, TAU, TIME, URDF, Q, assert_same, spread

csv, robot = log_forms.csv, log_forms.robot  # fixtures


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


def test_numbered_labels_are_not_put_in_the_order_of_joints_that_are_numbered_otherwise(csv, load_urdf):
    text = URDF.replace('name="j0"', 'name="axis_3"').replace('name="j', 'name="axis_')
    with raises("unknown-joint"):
        tf.check(tf.read(csv({"time": TIME} | spread("q_J{k}", Q, 1))), load_urdf(text))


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


def test_a_list_of_other_names_is_not_taken_for_the_joints(tmp_path, robot):
    np.savez(tmp_path / "log.npz", names=["top", "left", "right"], time=TIME, q=Q, tau=TAU)
    assert_same(tmp_path / "log.npz", robot)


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
