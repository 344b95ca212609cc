"""The model written out in full, as a NumPy module and as a LaTeX document."""

import ast
import re
import runpy
import shutil
import subprocess
from xml.sax.saxutils import quoteattr

import numpy as np
import pinocchio as pin
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.arms import multisine, random_urdf, rnea
from tests.errors import raises
from tests.made_models import made_model
from torquefit import export_latex, export_python
from torquefit.base.setup import Setup
from torquefit.robot import Arm, read_urdf

KINDS = ("continuous", "revolute", "prismatic")
AWKWARD = 'a_b\\undefined{%#\'"""$&é肩'


def written(model, folder):
    export_python(model, folder / "arm.py")
    return runpy.run_path(str(folder / "arm.py"))


@pytest.mark.parametrize("seed", range(4))
def test_the_python_file_gives_the_models_torque_and_its_streams(job, load_urdf, tmp_path, seed):
    count, random = 3 + seed, np.random.default_rng(seed)
    gears = {"transmission": {"matrix": (np.eye(count) + 0.37 * np.eye(count, k=-1)).tolist()}}
    robot = load_urdf(random_urdf(seed, count, KINDS[: 3 - seed % 2], True), **(gears if seed % 2 else {}))
    module = written(model := made_model(job, robot, seed=seed), tmp_path)
    states = random.normal(size=(3, 2, 10, count))
    assert_allclose(module["torque"](*states), model.torque(*states), rtol=0, atol=1e-9)

    ours, theirs, dt = model.stream(), module["Stream"](None), random.choice([0.0, 0.004, 0.06], 60)
    q, dq, ddq = multisine(np.cumsum(dt), count, seed)
    q[30:, 0] += 2 * np.pi * (seed % 2 or robot._arm.turning[0])
    for row in zip(q, dq, ddq, dt, strict=True):
        assert_allclose(theirs.step(*row), ours.step(*row), rtol=0, atol=1e-9)
    with pytest.raises(ValueError, match="not finite"):
        theirs.step(q[0] * np.nan, dq[0], ddq[0], 0.01)


def test_the_python_file_moves_linked_joints(job, tmp_path):
    mimic = '"j3" type="revolute"><mimic joint="j1" multiplier="-0.6" offset="0.2"/>'
    text = random_urdf(0, 4).replace('"j3" type="revolute">', mimic)
    model = made_model(job, tf.Robot(Arm(read_urdf(text.encode(), ""), Setup(), "", ["j3"])))
    states, module = np.random.default_rng(0).normal(size=(3, 5, 3)), written(model, tmp_path)
    assert_allclose(
        module["rigid_torque"](*states), rnea(pin.buildModelFromXML(text, True), *states), atol=1e-9
    )


def test_the_python_file_imports_only_numpy_and_keeps_names_as_text(job, load_urdf, tmp_path):
    model = made_model(job, load_urdf(random_urdf(0).replace('"j1"', quoteattr(AWKWARD))))
    assert written(model, tmp_path)["JOINTS"] == model.joints == ("j0", AWKWARD, "j2")
    nodes = ast.walk(ast.parse((tmp_path / "arm.py").read_text()))
    assert [ast.unparse(x) for x in nodes if isinstance(x, ast.Import | ast.ImportFrom)] == [
        "import numpy as np"
    ]


def table(document, caption):
    rows = re.search(rf"(?s)caption\{{{caption}.*?endhead\n(.*?)\\end", document)[1].splitlines()
    cells = [re.findall(r"& \$(.*?)\$", re.sub(r"\{\\times\}10\^\{(.*?)\}", r"e\1", row)) for row in rows]
    return np.array(cells, dtype=float)


def test_the_documents_numbers_typed_into_pinocchio_give_the_models_torque(job, tmp_path):
    export_latex(job.model, tmp_path / "arm.tex")
    document, typed = (tmp_path / "arm.tex").read_text(), pin.Model()
    for pose, link in zip(table(document, "Each body").T, table(document, "The fitted links").T, strict=True):
        placement = pin.SE3(pin.rpy.rpyToMatrix(*pose[4:7]), pose[1:4])
        number = typed.addJoint(
            int(pose[0]), pin.JointModelRevoluteUnaligned(*pose[7:]), placement, str(pose)
        )
        typed.appendBodyToJoint(number, pin.Inertia.FromDynamicParameters(link), pin.SE3.Identity())
    q, dq, ddq = np.random.default_rng(0).normal(size=(3, 20, 3))
    module = written(job.model, tmp_path)
    load = module["rigid_torque"](q, dq, ddq, table(document, "The reference links").T)
    signals = q, dq, ddq, load, table(document, "The middle")[0], module["Past"](q, dq, load, None, None)
    columns = {name: x for side in ("motor", "joint") for name, _, x in module[f"{side}_terms"](*signals)}
    names = re.findall(r"(?m)^\d+ & (.*?) & (?:motor|joint) &", document)
    drive = sum(c * columns[name] for name, c in zip(names, table(document, "The coefficients"), strict=True))
    assert_allclose(rnea(typed, q, dq, ddq) + drive, job.model.torque(q, dq, ddq), atol=2e-3)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no LaTeX")
def test_latex_sets_every_term_and_any_name_within_the_page(job, load_urdf, tmp_path):
    gears = {"matrix": (np.eye(9) + 0.37 * np.eye(9, k=-1)).tolist()}
    robot = load_urdf(random_urdf(0, 9).replace('"j1"', quoteattr(AWKWARD)), transmission=gears)
    export_latex(made_model(job, robot), tmp_path / "arm.tex")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "arm.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL, text=True)
    assert done.returncode == 0, done.stdout[-1000:]
    assert "Overfull" not in done.stdout


@pytest.mark.parametrize("export", [export_python, export_latex])
def test_a_network_is_refused(job, tmp_path, export):
    with raises("unsupported"):
        export(made_model(job, network="mlp"), tmp_path / "arm")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("form", "export"), [("python", export_python), ("latex", export_latex)])
def test_the_command_writes_the_same_file(job, run, tmp_path, form, export):
    run("export", job.out / "model.tfit", "--to", form, "-o", tmp_path / "typed")
    export(job.model, tmp_path / "called")
    assert (tmp_path / "typed").read_text() == (tmp_path / "called").read_text()
    assert (
        run("export", "model.tfit", "--to", form, "--tool", "l3", "-o", "x", status=2).code == "bad-argument"
    )
