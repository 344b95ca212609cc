"""The C export, through a real compiler."""

import subprocess
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np
import pinocchio as pin
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import multisine, random_urdf, rnea
from tests.compiled import STRICT, Compiled, compile_c
from tests.errors import raises
from tests.made_models import made_model
from torquefit.model import Parts, terms

SANITIZED = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def uneven_motion(count, rows=300):
    dt = np.random.default_rng(0).uniform(0.001, 0.012, rows)
    q, dq, ddq = multisine(np.cumsum(dt), count, seed=4, top=1.5)
    dt[[0, 200]] = np.inf, 0.0
    return q, dq, ddq, dt


def batch(model, motion, **parts):
    return model._fitted.dynamics.torque(motion[:3], Parts(**parts), motion[3])


@pytest.mark.parametrize("seed", range(3))
def test_the_rigid_body_matches_pinocchio_on_random_trees(job, load_urdf, tmp_path, seed):
    text = random_urdf(seed, 5, kinds=("revolute", "prismatic", "continuous"), branching=True)
    model, peer = made_model(job, load_urdf(text)), pin.buildModelFromXML(text)
    code, rotors = Compiled(model, tmp_path, "-O0"), model._fitted.dynamics.coefficient(terms.RotorInertia)
    states = np.random.default_rng(seed).normal(size=(3, 20, 5)) * [[[4]], [[2]], [[5]]]
    for q, dq, ddq in states.swapaxes(0, 1):
        assert_allclose(code.call("rigid", q, dq, ddq)[1], rnea(peer, [q], [dq], [ddq])[0], atol=1e-9)
        assert_allclose(code.call("gravity", q)[1], rnea(peer, [q], [0 * q], [0 * q])[0], atol=1e-9)
        expected = pin.crba(peer, peer.createData(), pin.integrate(peer, pin.neutral(peer), q)) + np.diag(
            rotors
        )
        assert_allclose(code.call("mass_matrix", q, size=25)[1].reshape(5, 5), expected, atol=1e-9)


def test_every_term_matches_python_through_a_transmission_with_each_part_left_out(job, load_urdf, tmp_path):
    robot = load_urdf(job.text, transmission={"matrix": [[2, 0, 0], [0, 3, 0], [0, 1, -2]]})
    model, motion = made_model(job, robot), uneven_motion(3)
    code = Compiled(model, tmp_path)
    for without in range(8):
        parts = {key: not without >> k & 1 for k, key in enumerate(("gravity", "friction", "offsets"))}
        assert_allclose(code.along(*motion, without), batch(model, motion, **parts), rtol=0, atol=1e-9)


@pytest.mark.parametrize("level", ["-O2", "-O3"])
def test_optimised_code_matches_python_where_the_exponentials_vanish(job, tmp_path, level):
    model, (q, dq, ddq, dt) = made_model(job), uneven_motion(3)
    motion = 30 * q, 30 * dq, ddq, dt
    code = Compiled(model, tmp_path, level)
    assert_allclose(code.along(*motion), batch(model, motion), rtol=0, atol=1e-9)


@pytest.mark.parametrize("architecture", ["mlp", "gru"])
def test_a_network_matches_python(job, tmp_path, architecture):
    model, motion = made_model(job, network=architecture), uneven_motion(3)
    expected = batch(model, motion)
    assert np.abs(expected - batch(made_model(job), motion)).max() > 0.1
    assert_allclose(Compiled(model, tmp_path).along(*motion), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("network", [None, "gru"])
def test_it_runs_clean_under_sanitizers_from_cpp_with_wild_inputs(job, tmp_path, network):
    tf.export_c(made_model(job, network=network), tmp_path / "my-arm.c")
    (tmp_path / "main.cpp").write_text("""
#include "my-arm.h"
#include <cmath>
#include <cstdlib>
int main() {
    const double wild[] = {0, 0.3, -2, 9e4, -2e5, 1e300, NAN, INFINITY, -INFINITY, 1e-300};
    my_arm_guard_settings settings;
    my_arm_guard guard;
    my_arm_state state;
    my_arm_reset(&state);
    my_arm_guard_defaults(&settings, 0.001);
    for (double &gain : settings.kp) gain = 100;
    static my_arm_adapter adapter;
    my_arm_observer observer;
    my_arm_filter filter;
    my_arm_guard adapted;
    if (my_arm_adapter_start(&adapter, 20, 0) || my_arm_observer_start(&observer, 0.001, 0)) return 1;
    if (my_arm_filter_start(&filter, 0.001, 0) || my_arm_guard_start(&adapted, &settings)) return 1;
    if (my_arm_self_test() || my_arm_guard_start(&guard, &settings)) return 1;
    for (int tick = 0; tick < 3000; tick++) {
        double x[17], torque[3], matrix[9];
        for (double &value : x) value = wild[std::rand() % (std::rand() % 8 ? 3 : 10)];
        my_arm_mass_matrix(x, matrix);
        my_arm_step(&state, x, x + 3, x + 6, x[15], tick % 8, torque);
        for (double value : torque) if (!std::isfinite(value)) return 2;
        my_arm_guard_step(&guard, x, x + 3, x + 6, x + 9, x + 12, x[15], x[16], torque);
        for (double value : torque) if (!(std::fabs(value) <= 100)) return 3;
        my_arm_adapter_update(&adapter, x, x + 3, x + 6, x + 9, x[15], tick % 2 ? x + 10 : 0);
        for (double value : adapter.inertial_parameters) if (!std::isfinite(value)) return 4;
        my_arm_adapter_step(&adapter, x, x + 3, x + 6, x[15], torque);
        for (double value : torque) if (!std::isfinite(value)) return 5;
        my_arm_guard_step_adapted(&adapted, &adapter, x, x + 3, x + 6, x + 9, x + 12, x[15], x[16], torque);
        for (double value : torque) if (!(std::fabs(value) <= 100)) return 6;
        my_arm_observer_step(&observer, x, x + 3, x + 6, x[15]);
        for (double value : observer.force) if (!std::isfinite(value)) return 7;
        my_arm_filter_step(&filter, x, tick % 5 ? x + 3 : 0, x[15]);
        for (double value : filter.ddq) if (!std::isfinite(value)) return 8;
    }
}
""")
    compile_c(*STRICT, *SANITIZED, "-c", tmp_path / "my-arm.c", "-o", tmp_path / "arm.o")
    sources = tmp_path / "main.cpp", tmp_path / "arm.o"
    compile_c(*STRICT[1:], *SANITIZED, *sources, "-o", tmp_path / "main", compiler="c++")
    done = subprocess.run(
        tmp_path / "main", capture_output=True, text=True, env={"ASAN_OPTIONS": "detect_leaks=0"}
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_it_has_no_variables_of_its_own_and_needs_only_libm(job, tmp_path):
    tf.export_c(made_model(job, network="gru"), tmp_path / "arm.c")
    compile_c(*STRICT, "-O1", "-fno-stack-protector", "-c", tmp_path / "arm.c", "-o", tmp_path / "arm.o")
    symbols = [
        line.split()[-2:]
        for line in subprocess.check_output(["nm", tmp_path / "arm.o"], text=True).splitlines()
    ]
    assert {kind for kind, _ in symbols} <= set("TtrU")
    # A compiler may turn any loop into one of the last three.
    allowed = {"exp", "sin", "cos", "sincos", "sqrt", "floor", "log", "memcpy", "memmove", "memset"}
    assert {name for kind, name in symbols if kind == "U"} <= allowed
    assert all(name.startswith("arm_") for kind, name in symbols if kind == "T")


def test_the_self_test_passes_and_notices_a_changed_constant(job, run, tmp_path):
    source = tmp_path / "arm.c"
    run("export", job.out / "model.tfit", "--to", "c", "-o", source)
    for factor, status in [("1.0", 0), ("1.00001", 1)]:
        source.write_text(source.read_text().replace("(1.0 + s", f"({factor} + s"))
        compile_c(*STRICT, "-DARM_SELF_TEST", "-DARM_NO_ADAPTER", source, "-o", tmp_path / "test")
        assert subprocess.run(tmp_path / "test", capture_output=True).returncode == status


def test_names_stay_text(job, load_urdf, tmp_path):
    name = '"); } */ ??/ \\ %n é\n#error {{ 1 }}'
    robot = load_urdf(job.text.replace('"j1"', quoteattr(name)).replace('"random"', quoteattr(name)))
    code = Compiled(made_model(job, robot), tmp_path, "-O0")
    assert [code.library.arm_joint_name(k) for k in (0, 1, 3, -1)] == [b"j0", name.encode(), None, None]


@pytest.mark.parametrize("name", ["3arm.c", "my arm.c", "arm.txt", 'a".c'])
def test_a_file_name_that_is_no_c_name_is_refused(job, tmp_path, name):
    with pytest.raises(tf.InputError) as caught:
        tf.export_c(job.model, tmp_path / name)
    assert (caught.value.code, caught.value.place) == ("bad-argument", str(tmp_path / name))
    assert not list(tmp_path.iterdir())


def test_a_network_that_looks_ahead_is_refused(job, tmp_path):
    with raises("unsupported"):
        tf.export_c(made_model(job, network="bigru"), tmp_path / "arm.c")


@pytest.mark.parametrize("name", ["gru", "network"])
def test_a_file_named_like_its_own_parts_compiles(job, tmp_path, name):
    tf.export_c(made_model(job, network="gru"), tmp_path / f"{name}.c")
    compile_c(*STRICT, "-fsyntax-only", tmp_path / f"{name}.c")


def test_a_header_of_the_users_own_is_not_replaced(job, tmp_path):
    for _ in range(2):
        tf.export_c(job.model, tmp_path / "arm.c")
    (tmp_path / "arm.h").write_text("int mine;")
    with raises("exists"):
        tf.export_c(job.model, tmp_path / "arm.c")
    assert (tmp_path / "arm.h").read_text() == "int mine;"


def test_the_manuals_ros2_control_example_suits_a_franka(job, tmp_path):
    """It runs with no update rate to ask for, on a clock that jitters, toward a distant reference."""
    manual = (Path(__file__).parents[1] / "docs" / "control.md").read_text(encoding="utf-8")
    activate, update = manual.split("```cpp")[1].split("```")[0].split("// update")
    tf.export_c(model := made_model(job), tmp_path / "arm.c")
    (tmp_path / "main.cpp").write_text(f"""
#include "arm.h"
#include <algorithm>
#include <cstdio>
#include <vector>
enum CallbackReturn {{ SUCCESS, ERROR }};
struct Duration {{ double value; double seconds() const {{ return value; }} }};
int main() {{
    arm_guard guard_;
    const std::vector<double> kp_(3, 20), kd_(3, 0);
    const double period_ = 0.001, age = 0, q[3] = {{0}}, dq[3] = {{0}};
    const double q_wanted[] = {{1, 1, 1}}, dq_wanted[] = {{1, 1, 1}}, ddq_wanted[3] = {{0}};
    const bool franka_ = true;
    double torque[3] = {{0}};
    unsigned reasons;
    {activate}
    for (int tick = 0; tick < 200; tick++) {{
        const Duration period = {{tick % 2 ? 0.0004 : 0.0016}};
        // update{update}
        std::printf("%.12f %.12f %.12f %u\\n", torque[0], torque[1], torque[2], reasons);
    }}
}}
""")
    compile_c("-c", tmp_path / "arm.c", "-o", tmp_path / "arm.o")
    compile_c(tmp_path / "main.cpp", tmp_path / "arm.o", "-o", tmp_path / "main", compiler="c++")
    torque = np.loadtxt(subprocess.check_output(tmp_path / "main", text=True).splitlines())[:, :3]
    assert np.abs(np.diff(torque, axis=0, prepend=0)).max() < 1000 * 0.001
    assert_allclose(torque[-1], model.torque([1] * 3, 1, 0, gravity=False, friction=False) + 20, atol=1e-6)
