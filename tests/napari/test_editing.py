"""The editing logic, on label images small enough to check by eye."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage.draw import disk

from texeltorch import Texels, TexeltorchError
from texeltorch.napari.editing import Editor, Fixes


def row(text):
    return np.array([[int(digit) for digit in text.replace(".", "0")]] * 2, np.int32)


def editor_of(labels, fixes=None, pixels=None, **fields):
    found = Texels.from_labels(np.zeros(labels.shape) if pixels is None else pixels, labels)
    return Editor(found.picture, replace(found, **fields), fixes or Fixes(0 * labels, labels < 0))


def make(editor, edit):
    editor.labels[edit[0]] = edit[1]


def test_fixes_lie_over_another_models_texels():
    editor = editor_of(row("11.22.33.44......"))
    make(editor, editor.delete(1))
    make(editor, editor.merge(2, 3))
    editor.labels[:, 13:15] = 7
    # This model finds the deleted texel, splits the merged one, uses label 2 and overlaps the drawn one.
    again = editor_of(row("555.6.44.2222233."), editor.fixes)
    assert again.labels[0].tolist() == row("...22.22.8888773.")[0].tolist()


@given(*[arrays(np.int32, (3, 5), elements=st.integers(0, 4))] * 4)
def test_what_is_shown_comes_back_and_no_model_changes_a_drawn_texel(first, second, painted, where):
    first[0, :2] = second[0, :2] = 1, 2  # or else it could be taken for a mask
    editor = editor_of(first)
    editor.labels[where == 4] = painted[where == 4]
    assert np.array_equal(editor_of(first, editor.fixes).labels, editor.labels)
    later = editor_of(second, editor_of(second, editor.fixes).fixes)
    for label in set(editor.labels[editor.labels != first]) - {0}:
        assert np.array_equal(later.labels == label, editor.labels == label)
    assert not later.labels[(first > 0) & (editor.labels == 0)].any()


def test_an_undone_edit_is_no_fix_and_gives_back_the_kind():
    editor = editor_of(row("11.22.33"), kind=np.array([1, 2, 1]), kind_names=("bean", ""))
    make(editor, editor.set_kind(3, "pea"))
    assert editor.kinds() == {1: "bean", 2: "2", 4: "pea"}
    editor.labels[:] = row("11.22.33")
    assert editor.kinds()[3] == "bean" and not editor.fixes.kinds and not editor.fixes.fixed.any()
    assert editor.texels().scores is editor.found.scores and editor.new_label() == 5


def test_kinds_and_the_verdict_reach_the_measured_texels():
    editor = editor_of(row("11.22.33.."), kind=np.array([1, 2, 1]), kind_names=("a", "b"), verdict="failed")
    make(editor, editor.set_kind(1, "=é"))
    editor.labels[:, 5], editor.labels[:, 9] = 2, 9
    texels = editor.texels(["=é", "a"])
    assert [texels.kind_titles[kind] for kind in texels.kinds] == ["b", "a", "=é", "unknown"]
    assert texels.verdict == "failed"
    editor.finished = True
    assert editor.texels().verdict == ""


def test_a_finished_picture_takes_nothing_from_a_later_model_until_it_is_reopened():
    editor = editor_of(row("11.22..."))
    editor.finished = True
    later = editor_of(row("1.22..33"), editor.fixes)
    assert np.array_equal(later.labels, row("11.22..."))
    assert np.array_equal(
        editor_of(row("1.22..33"), replace(later.fixes, finished=False)).labels, row("1.22..33")
    )


def test_adding_takes_the_candidate_or_else_floods_to_the_edge():
    truth = np.zeros((40, 70), np.int32)
    truth[disk((20, 12), 10)], truth[disk((20, 50), 12)] = 2, 3
    editor = editor_of(truth * (truth == 2), pixels=(truth > 0) * 0.8)
    editor.candidates = np.zeros_like(truth)
    editor.candidates[15:25, 20:55] = 5
    assert len(editor.add((18, 52))[0][0]) == np.sum((editor.candidates == 5) & (truth != 2))
    make(editor, editor.add((18, 52), use_model=False))
    added = editor.labels == editor.labels[18, 52]
    assert (added & (truth == 3)).sum() / (added | (truth == 3)).sum() > 0.85
    assert np.array_equal(editor.labels == 2, truth == 2)


def test_a_likely_miss_goes_once_it_is_outlined():
    editor = editor_of(row("22......"), misses=np.array([[3, 0, 5, 2], [6, 0, 8, 2]]))
    editor.labels[:, 3:5] = 3
    assert [box.tolist() for box in editor.misses()] == [[6, 0, 8, 2]]


def test_fixes_that_do_not_fit_are_refused_and_not_taken_for_none(tmp_path):
    editor, path = editor_of(row("11.22")), tmp_path / "a.npz"
    make(editor, editor.set_kind(2, "größe"))
    editor.fixes.write(path)
    assert Fixes.read(path, editor.picture).kinds == {3: "größe"}
    with pytest.raises(TexeltorchError, match="changed size"):
        Fixes.read(path, editor_of(row("12")).picture)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(TexeltorchError, match="damaged"):
        Fixes.read(path, editor.picture)
