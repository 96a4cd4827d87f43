"""The plugin in a real viewer, worked by mouse and keyboard. It needs the napari extra and a display."""

import os
import sys
import time

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

if sys.platform == "linux" and not os.environ.get("DISPLAY"):
    pytest.skip("needs a display: run under xvfb-run", allow_module_level=True)
napari = pytest.importorskip("napari")

from qtpy.QtCore import QEvent, QPoint, Qt  # noqa: E402
from qtpy.QtTest import QTest  # noqa: E402
from qtpy.QtWidgets import QApplication, QFileDialog  # noqa: E402

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class User:
    """Sends events to the window, which finds the widget under the pointer as it would for a person."""

    def __init__(self, monkeypatch):
        self.monkeypatch, self.viewer = monkeypatch, napari.Viewer()
        self.viewer.window.resize(1200, 900)
        self.open_panel()
        self.window = self.panel.window()
        assert QTest.qWaitForWindowExposed(self.window)

    def open_panel(self):
        self.dock, self.panel = self.viewer.window.add_plugin_dock_widget("texeltorch")
        QTest.qWait(100)

    @property
    def labels(self):
        return self.viewer.layers["texels"].data.copy()

    def drag_over(self, widget, *points):
        handle, points = self.window.windowHandle(), [widget.mapTo(self.window, point) for point in points]
        QTest.mouseMove(handle, points[0])
        QTest.mousePress(handle, LEFT, PLAIN, points[0])
        for point in points[1:]:
            QTest.qWait(30)
            QTest.mouseMove(handle, point)
        QTest.mouseRelease(handle, LEFT, PLAIN, points[-1])
        QTest.qWait(20)

    def press(self, text):
        button = self.panel.buttons[text]
        self.drag_over(button, QPoint(8, button.height() // 2))

    def drag(self, *pixels):
        """Through (row, column) pixels of the picture; one alone is a click."""
        canvas = self.viewer.window._qt_viewer.canvas
        to_canvas = canvas.view.transform * canvas.view.scene.transform
        points = [to_canvas.map([column, row])[:2].round().astype(int) for row, column in pixels]
        self.drag_over(canvas.native, *(QPoint(*point) for point in points))

    def go_to(self, row):
        pictures = self.panel.pictures
        self.drag_over(pictures.viewport(), pictures.visualItemRect(pictures.item(row)).center())

    def open(self, folder):
        self.monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
        self.press("Open folder…")
        self.wait()

    def wait(self):
        """Until the work is done; returns the values that the progress bar showed."""
        shown, deadline = set(), time.monotonic() + 300
        while self.panel.job:
            assert time.monotonic() < deadline
            QApplication.processEvents()
            time.sleep(0.02)
            shown.add(self.panel.bar.value())
        QTest.qWait(50)
        return shown

    def close(self):
        self.viewer.close()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture
def user(monkeypatch, tmp_path):
    errors = []
    monkeypatch.setattr(sys, "excepthook", lambda *error: errors.append(error))
    user = User(monkeypatch)
    yield user
    user.close()
    assert not errors


def middle(mask):
    return np.unravel_index(ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1].argmax(), mask.shape)


def test_each_tool_with_undo_and_what_is_left_after_closing(user, root):
    user.open(root / "run")
    found = user.labels
    assert np.array_equal(found, tifffile.imread(root / "run/labels/a.tif"))
    user.press("Delete")
    user.drag(middle(found == 1), np.add(middle(found == 1), 6))  # a pan is no click
    assert np.array_equal(user.labels, found)
    user.drag(middle(found == 1))
    assert np.array_equal(user.labels, found * (found != 1))

    user.press("Add")
    user.drag(middle(found == 1))
    user.wait()
    assert np.mean((user.labels > found.max())[found == 1]) > 0.9

    user.press("Merge")
    user.drag(middle(found == 2))
    user.drag(middle(found == 3))
    assert np.array_equal(user.labels == 2, np.isin(found, [2, 3]))
    user.press("Undo")
    assert np.array_equal(user.labels == 3, found == 3)

    user.press("Kind")
    QTest.keyClicks(user.panel.kind, "<b>ripe {x}")
    user.drag(middle(found == 4))
    user.drag(middle(found == 5))
    QTest.keyClick(user.window.windowHandle(), Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert np.array_equal(user.labels == 5, found == 5)

    user.press("Brush")
    before, free = user.labels, middle(found == 0)
    user.drag(free, np.add(free, 3))
    assert user.labels[free] > before.max()
    user.drag(middle(found == 6), np.add(middle(found == 6), (0, 15)), np.add(middle(found == 6), (0, 30)))
    assert np.sum(user.labels == 6) > np.sum(found == 6)

    user.press("Example")
    user.drag((50, 60), (70, 80), (90, 110))
    user.drag((150, 60), (170, 80), (190, 110))
    user.press("Undo")
    fixed = user.labels
    user.go_to(1)
    user.press("Delete")
    user.press("Undo")  # of nothing: the history is the other picture's
    assert np.array_equal(user.labels, tifffile.imread(root / "run/labels/b.tif"))
    assert not user.viewer.layers["examples"].data and user.panel.pictures.item(0).text().endswith("edited")
    user.drag(middle(user.labels == 1))
    user.close()  # at once, before the edit is due to be stored

    user.__init__(user.monkeypatch)
    user.open(root / "run")
    assert np.array_equal(user.labels, fixed)
    assert np.abs(np.subtract(user.panel.shown[1].boxes["examples"], [[60, 50, 110, 90]])).max() <= 1
    assert "Kind <b>ripe {x}: 1," in user.panel.verdict.text()
    assert [found[tuple(dot)] for dot in user.viewer.layers["kinds"].data.astype(int)] == [4]
    user.go_to(1)
    assert 1 not in user.labels


def test_fixes_survive_a_cancel_and_learning_and_are_saved(user, root):
    user.open(root / "run")
    found, model = user.labels, (root / "run-napari/model.pt").read_bytes()
    user.press("Delete")
    user.drag(middle(found == 1))
    user.press("Learn and outline all")
    user.press("Cancel")
    user.wait()
    assert "Cancelled" in user.panel.message.text() and np.array_equal(user.labels, found * (found != 1))
    assert (root / "run-napari/model.pt").read_bytes() == model

    user.press("Learn and outline all")
    user.drag(middle(found == 2))  # the window is alive meanwhile
    assert user.panel.job and 2 not in user.labels
    assert len(user.wait()) > 2 and "Learned from 1 fixed picture" in user.panel.message.text()
    assert (root / "run-napari/model.pt").read_bytes() != model
    assert not user.labels[np.isin(found, [1, 2])].any() and len(np.unique(user.labels)) > 0.7 * found.max()

    user.press("Save")
    user.wait()
    assert np.array_equal(tifffile.imread(root / "run-napari/labels/a.tif"), user.labels)
    table = pd.read_csv(root / "run-napari/texels.csv").query("file == 'a.png'")
    assert table.area.sum() == np.count_nonzero(user.labels) * 0.5**2

    user.drag(middle(user.labels > 0))
    fixed = user.labels
    user.viewer.window.remove_dock_widget(user.dock)
    user.open_panel()
    user.open(root / "run")
    assert np.array_equal(user.labels, fixed)


def test_verdicts_misses_and_errors_are_shown(user, root):
    path = root / "run/.texeltorch/found/a.npz"
    told = {"verdict": "doubtful", "reason": "much is left out", "misses": [[10, 20, 50, 70]]}
    np.savez(path, **dict(np.load(path)) | told)
    (root / "photos/b.png").write_bytes(b"no picture")
    user.open(root / "nowhere")
    assert "no such file" in user.panel.message.text()
    user.open(root / "run")
    assert user.panel.pictures.item(0).text() == "a.png: doubtful"
    assert "much is left out" in user.panel.verdict.text()
    assert user.viewer.layers["likely misses"].data[0].max(0).tolist() == [69.5, 49.5]
    user.go_to(1)
    assert "damaged" in user.panel.message.text() and not user.viewer.layers
