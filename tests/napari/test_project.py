"""Opening, learning and saving, without napari."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

from texeltorch import Annotation, Texels, TexeltorchError, load
from texeltorch.files import digest
from texeltorch.napari.editing import Editor, Fixes
from texeltorch.napari.project import Project, _annotations


def contents(folder):
    return {path: digest(path) for path in folder.rglob("*") if path.is_file()}


def unwatched(share):
    pass


def delete_one(project, index=0):
    editor = project.editor(project.files[index])
    editor.labels[editor.delete(3)[0]] = 0
    project.store(project.files[index], editor)
    return editor


def test_a_run_is_only_read_and_its_fixes_are_there_when_it_is_opened_again(root):
    before, project = contents(root / "run"), Project(root / "run")
    fixed = delete_one(project).labels
    with pytest.raises(TexeltorchError, match="another window"):
        Project(root / "run")
    project.save(unwatched)
    project.close()
    assert contents(root / "run") == before
    assert np.array_equal(tifffile.imread(root / "run-napari/labels/a.tif"), fixed)
    old, new = (pd.read_csv(root / run / "texels.csv") for run in ("run", "run-napari"))
    old = old[(old.file != "a.png") | (old.label != 3)]
    assert new.area.tolist() == old.area.tolist() and {*new.unit} == {"mm"}
    for path in ("run", "run-napari"):
        project = Project(root / path)
        assert np.array_equal(project.editor(project.files[0]).labels, fixed)
        assert [project.status(file)[1] for file in project.files] == [True, False]
        project.close()


def test_labels_edited_elsewhere_become_fixes_and_are_never_overwritten(root):
    labels = tifffile.imread(root / "run/labels/b.tif")
    tifffile.imwrite(root / "run/labels/b.tif", labels * (labels != 2))
    project = Project(root / "run")
    assert np.array_equal(project.editor(project.files[1]).fixes.fixed, labels == 2)
    project.save(unwatched)
    tifffile.imwrite(root / "run-napari/labels/b.tif", labels * (labels != 5))
    assert "kept" in project.save(unwatched)
    assert np.array_equal(tifffile.imread(root / "run-napari/kept/labels/b.tif"), labels * (labels != 5))


def test_a_cancel_at_the_last_picture_changes_no_file(root):
    project = Project(root / "run")
    delete_one(project)
    before = contents(project.folder)

    def cancel(share):
        if share == 1:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        project.outline(cancel, load(Path(__file__).parents[1] / "stored/texels-v1.pt"))
    assert contents(project.folder) == before


def test_learning_is_given_the_boxes_first_and_then_the_fixes(root, monkeypatch):
    project, calls = Project(root / "run"), []
    monkeypatch.setattr(
        "texeltorch.napari.project.learn", lambda *a, **k: calls.append((*a[:2], k)) or project.model
    )
    boxed = project.editor(project.files[1])
    boxed.boxes = {"examples": [[5, 6, 40, 41]]}
    project.store(project.files[1], boxed)
    project.learn(unwatched)
    files, labels, options = calls.pop()
    assert [file.file for file in files] == ["b.png", "a.png"]
    assert labels is None and options["examples"] == [[5, 6, 40, 41]]

    fixed = delete_one(project)
    pixels, label = fixed.set_kind(1, "ripe")
    fixed.labels[pixels] = label
    project.store(project.files[0], fixed)
    assert "boxes in b.png were not used" in project.learn(unwatched)
    _, (whole, none), options = calls.pop()
    assert none is None and np.array_equal(whole.labels, fixed.labels) and not options["partial"]
    assert (whole.kinds[label], whole.kinds[2]) == ("ripe", "1")
    project.learn(unwatched, partial=True)
    _, (own, _), options = calls.pop()
    assert {*own.labels.flat} == {0, label} and options["partial"]

    fixed.boxes = boxed.boxes
    project.store(project.files[0], fixed)
    with pytest.raises(TexeltorchError, match="one picture only"):
        project.learn(unwatched)


@pytest.mark.parametrize(
    ("named", "taught"),
    [
        ({}, "----"),
        ({1: "2"}, "2122"),
        ({1: "a"}, "a122"),
        ({1: "a", 3: "b"}, "aabb"),
        ({1: "a", 2: "b", 3: "c"}, "abcc"),
        ({1: "a", 2: "b"}, "ab--"),
    ],
)
def test_names_given_to_a_few_texels_spread_over_the_models_kinds(named, taught):
    labels = np.array([[1, 2, 3, 4]] * 2)
    found = Texels.from_labels(0.1 * labels, Annotation(labels, {1: "1", 2: "1", 3: "2", 4: "2"}))
    editor = Editor(found.picture, found, Fixes(labels, labels > 0, named))
    kinds = _annotations({"a.png": editor}, partial=False)["a.png"].kinds
    assert "".join(kinds.get(label, "-") for label in range(1, 5)) == taught


def test_kinds_are_numbered_alike_in_all_pictures_and_saved(root):
    (root / "run/labels/a.kinds.json").write_text('{"1": "ripe"}')
    (root / "run/labels/b.kinds.json").write_text('{"2": "green", "4": "ripe"}')
    Project(root / "run").save(unwatched)
    table = pd.read_csv(root / "run-napari/texels.csv").dropna(subset="kind_name")
    assert table[["label", "kind", "kind_name"]].values.tolist() == [
        [1, 3, "ripe"],
        [2, 2, "green"],
        [4, 3, "ripe"],
    ]
    assert Annotation.read(root / "run-napari/labels/b.tif").kinds[2] == "green"


def test_a_damaged_picture_is_named_and_the_others_finish(root):
    model = Project(root / "run").model
    (root / "photos/0.png").write_bytes(b"no picture")
    project = Project(root / "photos")
    with pytest.raises(TexeltorchError, match="damaged"):
        project.save(unwatched)
    assert "0.png is damaged" in project.outline(unwatched, model)
    project.save(unwatched, pixel_size=2.0, unit="um")
    summary = pd.read_csv(root / "photos-napari/summary.csv", index_col="file")
    assert summary.error.notna().to_dict() == {"a.png": False, "b.png": False, "0.png": True}
    assert summary.unit["a.png"] != "px"


def test_a_folder_of_the_users_is_not_taken_over(root):
    (root / "photos-napari").mkdir()
    (root / "photos-napari/model.pt").write_text("mine")
    with pytest.raises(TexeltorchError, match="holds other files"):
        Project(root / "photos")
