"""Programs and files from a released version keep working."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import torquefit as tf
from tests.pinned.answers import KINDS, estimator, summary, twin_answers
from tests.pinned.surface import surface
from torquefit.federate.exact._recipe import decode_recipe

PINNED = Path(__file__).parent / "pinned"
# These answers come from a solver, or from single precision.
TOLERANCES = {summary: 1e-3, estimator: 1e-3}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("folder", sorted(PINNED.glob("v*")), ids=lambda folder: folder.name)
def test_stored_files_give_the_same_answers(folder, kind):
    found, tolerance = kind(folder), TOLERANCES.get(kind, 1e-5)
    for name, stored in json.loads((folder / "answers.json").read_text())[kind.__name__].items():
        if isinstance(found[name], np.ndarray):
            assert_allclose(found[name], stored, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            assert {key: json.loads(json.dumps(found[name][key])) for key in stored} == stored


@pytest.mark.parametrize("folder", sorted(PINNED.glob("twin*")), ids=lambda folder: folder.name)
def test_a_stored_twin_moves_the_same(folder):
    twin, stored = tf.load_twin(folder / "twin.ttwin"), json.loads((folder / "answers.json").read_text())
    found = twin_answers(twin)
    assert_allclose(found["played"], stored["played"], atol=1e-4)
    assert found["servos"] == stored["servos"]
    assert_allclose(found["ranges"], stored["ranges"])


def test_the_public_surface_is_the_pinned_one():
    pinned, now = set((PINNED / "surface.txt").read_text().splitlines()), set(surface())
    assert sorted(pinned - now) == [], "These were promised, and must stay."
    assert sorted(now - pinned) == [], "If these are meant to last, add them to surface.txt."


@pytest.mark.parametrize("folder", sorted(PINNED.glob("v*")), ids=lambda folder: folder.name)
def test_a_site_still_accepts_a_stored_recipes_terms(folder):
    recipe = decode_recipe((folder / "recipe.json").read_bytes(), folder)
    recipe.check_terms(folder.name)
    assert len(recipe.terms) > 10
