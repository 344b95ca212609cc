"""One log in the units that people save it in. Each gives the same numbers, or stops by name."""

import json
import math

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import constants

from tests import log_forms
from tests.errors import raises
from tests.log_forms import DQ, NAMES, PLAIN, TAU, TIME, Q, assert_same, spread

csv, robot = log_forms.csv, log_forms.robot  # fixtures

LBF = constants.pound_force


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


@pytest.mark.parametrize("unit", [" [% rated]", "_pct", "_counts", " (LSB)", " [dyn·cm]", " [lbf]", " [‰]"])
def test_a_unit_that_is_stated_and_unknown_stops(csv, robot, unit):
    path = csv({"time": TIME} | spread("{name}_position", Q) | spread("{name}_torque" + unit, TAU / 4))
    with raises("unknown-unit"):
        assert_same(path, robot)
    assert_same(path, robot, torque={"unit": "Nm", "scale": 4})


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
