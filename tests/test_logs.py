import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import torquefit as tf
from torquefit.logs import _csv

CLEAN = "time,a_position,a_torque\n0,1,2\n0.1,3,4\n0.2,5,6\n"


def table(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    (episode,) = tf.read(path)
    return np.column_stack([episode.time, episode.position, episode.torque])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n0.1", "\n\n,,\n0.1") + "\n\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.rstrip(),
        'a_torque,note,"a_position",time\n2,"x, y",1,0\n"4",,3,1e-1\n+6,é,5,.2\n',
    ],
)
def test_ordinary_forms_of_a_file_give_the_same_numbers(tmp_path, text):
    assert_array_equal(table(tmp_path / "log.csv", text), [[0, 1, 2], [0.1, 3, 4], [0.2, 5, 6]])


@pytest.mark.parametrize(
    ("text", "kind", "said"),
    [
        ("", tf.InputError, "empty"),
        ("time,a_position,a_torque\n\n", tf.InputError, "no rows"),
        (CLEAN.replace("time", "t"), tf.InputError, "line 1: There is no column 'time'"),
        (CLEAN.replace("a_torque", "a_position"), tf.InputError, "Two columns"),
        (b"\x89PNG\xff\xfe\n\x00", tf.InputError, "UTF-8"),
        (CLEAN.replace("3", "NaN"), tf.DataError, "line 3: 'a_position' is NaN"),
        (CLEAN.replace("3", ""), tf.DataError, "line 3: 'a_position' is empty"),
        (CLEAN.replace("6", "-inf"), tf.DataError, "line 4: 'a_torque' is -inf"),
        (CLEAN.replace("3", "3 rad"), tf.InputError, "line 3: .* not a number"),
        (CLEAN.replace("3", "1_0"), tf.InputError, "line 3: .* not a number"),
        (CLEAN.replace("3", "3,5"), tf.InputError, "line 3: This row has 4 cells"),
        (CLEAN.replace("0,1,2", "0,1,5,2"), tf.InputError, "line 2: This row has 4 cells"),
        (CLEAN[:-3], tf.InputError, "line 4: This row has 2 cells"),
    ],
)
def test_a_bad_log_is_named_with_its_line(tmp_path, text, kind, said):
    with pytest.raises(kind, match=said) as caught:
        table(tmp_path / "log.csv", text)
    assert "log.csv" in str(caught.value)


def test_a_log_in_many_parts_loses_no_row_and_counts_its_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(_csv, "_PART_BYTES", 100)
    rows = np.arange(300).reshape(100, 3)
    text = "time,a_position,a_torque\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows)
    assert_array_equal(table(tmp_path / "log.csv", text), rows)
    assert len(tf.read(tmp_path / "log.csv")[0]._recording.parts) > 5
    with pytest.raises(tf.DataError, match="line 92:"):
        table(tmp_path / "log.csv", text.replace(",271,", ",nan,"))


@given(st.integers(0, len(CLEAN)), st.integers(0, 4), st.binary(max_size=4))
def test_a_scrambled_log_is_read_or_refused_but_never_crashes(tmp_path_factory, start, cut, filling):
    content = CLEAN.encode()[:start] + filling + CLEAN.encode()[start + cut :]
    path = tmp_path_factory.getbasetemp() / "scrambled.csv"
    path.write_bytes(content)
    try:
        position = tf.read(path)[0].position
    except tf.TorquefitError:
        return
    assert np.isfinite(position).all()


def test_a_log_that_changes_after_it_is_opened_is_refused(tmp_path):
    (tmp_path / "log.csv").write_text(CLEAN)
    (episode,) = tf.read(tmp_path / "log.csv")
    (tmp_path / "log.csv").write_text(CLEAN + "0.3,7,8\n")
    with pytest.raises(tf.InputError, match="changed"):
        _ = episode.time


def test_a_folder_gives_its_logs_by_name(tmp_path):
    with pytest.raises(tf.InputError, match=r"no \.csv"):
        tf.read(tmp_path)
    for name in ("b.CSV", "a.csv", "._a.csv", "notes.txt"):
        (tmp_path / name).write_text(CLEAN)
    assert [episode.name[-5:] for episode in tf.read(tmp_path)] == ["a.csv", "b.CSV"]


def test_an_episode_from_arrays_is_checked():
    with pytest.raises(tf.InputError, match=r"\(3, 2\)"):
        tf.Episode(["a", "b"], [0, 1, 2], np.zeros((2, 3)))
    with pytest.raises(tf.DataError, match="row 1: 'a_torque' is nan"):
        tf.Episode(["a"], [0, 1], [[0], [0]], torque=[[0], [np.nan]])
