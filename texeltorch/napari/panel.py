"""The dock widget: it shows a `Project` in the viewer, and runs its slow steps in a thread."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial
from itertools import cycle
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
from qtpy import QtWidgets as widgets
from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtGui import QColor
from scipy import ndimage

from texeltorch.cli.batch import load_model
from texeltorch.cli.console import counted
from texeltorch.errors import TexeltorchError
from texeltorch.images.find import PictureFile
from texeltorch.napari.editing import Editor
from texeltorch.napari.project import BOXES, Project

TOOLS = {
    "Look": "Drag to pan, scroll to zoom.",
    "Delete": "Click a wrong texel.",
    "Merge": "Click two pieces of one texel.",
    "Add": "Click the middle of a missed texel. Shift-click does without the model.",
    "Kind": "Choose or type a kind, then click its texels.",
    "Brush": "A stroke extends the texel where it starts, or else begins a new one.",
    "Example": "Drag a tight box round one to three texels.",
    "Unwanted": "Drag a box round a thing of a kind that you do not want.",
}
BOX_TOOLS = dict(zip(("Example", "Unwanted"), BOXES, strict=True))
SHAPES = {"misses": "likely misses", "examples": "examples", "not_examples": "unwanted"}
COLOURS = {
    "misses": "yellow",
    "examples": "lime",
    "not_examples": "red",
    "doubtful": "orange",
    "failed": "tomato",
}
KIND_COLOURS = ("cyan", "magenta", "orange", "white", "blue", "red", "green", "black")
MOST_OUTLINED = 1000  # px a side; in larger pictures an outline is too thin to see, so texels are filled
CLICK_SLACK = 4  # screen pixels that a click may move before it is a drag
TICK = 100  # ms between looks at the thread
STORE_DELAY = 300  # ms from an edit to its file


class Panel(widgets.QWidget):
    """Open, learn, fix and save."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.viewer = napari_viewer
        self.project: Project | None = None
        self.shown: tuple[PictureFile, Editor] | None = None
        self.layers: dict[str, Any] = {}
        self.job: tuple[Future[Any], Callable[[Any], object]] | None = None
        self._thread, self._cancel, self._share = ThreadPoolExecutor(1), Event(), 0.0
        self._tool, self._merging = "Look", 0
        self._watch = QTimer(self, interval=TICK, timeout=self._poll)
        self._unstored = QTimer(self, interval=STORE_DELAY, singleShot=True, timeout=self._changed)
        for ending in (self.destroyed, widgets.QApplication.instance().aboutToQuit):
            ending.connect(lambda *_, cancel=self._cancel: cancel.set())
        self._lay_out()
        self._enable()

    def _lay_out(self) -> None:
        self.buttons: dict[str, Any] = {}

        def button(text: str, action: Callable[[], object], kind: Any = widgets.QPushButton) -> Any:
            self.buttons[text] = kind(text, clicked=lambda *_: self._guarded(action))
            return self.buttons[text]

        def label(text: str = "") -> Any:
            return widgets.QLabel(text, wordWrap=True, textFormat=Qt.TextFormat.PlainText)

        dialog = widgets.QFileDialog
        self.pictures = widgets.QListWidget(currentRowChanged=lambda _: self._guarded(self._show))
        self.verdict, self.hint, self.message = label(), label(), label("Open a picture, a folder or a run.")
        self.kind, self.bar = widgets.QComboBox(editable=True), widgets.QProgressBar()
        self.pixel_size = widgets.QLineEdit(placeholderText="the file's own")
        self.unit = widgets.QLineEdit(placeholderText="unit", maximumWidth=60)
        tools = [button(name, partial(self._choose, name), widgets.QRadioButton) for name in TOOLS]
        rows = [
            [
                button("Open picture…", lambda: self.open(dialog.getOpenFileName(self)[0])),
                button("Open folder…", lambda: self.open(dialog.getExistingDirectory(self))),
            ],
            [self.pictures],
            tools[:4],
            tools[4:],
            [widgets.QLabel("Kind"), self.kind, button("Undo", self._undo)],
            [button("This picture is finished", self._changed, widgets.QCheckBox)],
            [button("Learn only from outlines that I made", self._enable, widgets.QCheckBox)],
            [
                button("Learn and outline all", self._learn),
                button(
                    "Use a model…", lambda: self.use_model(dialog.getOpenFileName(self, filter="*.pt")[0])
                ),
            ],
            [widgets.QLabel("Pixel size"), self.pixel_size, self.unit, button("Save", self._save)],
            [self.bar, button("Cancel", self._cancel.set)],
            *([text] for text in (self.message, self.verdict, self.hint)),  # last, so that no button moves
        ]
        self.kind.setSizePolicy(self.pixel_size.sizePolicy())
        self.buttons["Look"].setChecked(True)
        column = widgets.QVBoxLayout(self)
        for row in rows:
            column.addLayout(line := widgets.QHBoxLayout())
            for widget in row:
                line.addWidget(widget)
        self.pictures.setFixedHeight(200)
        column.addStretch()

    def open(self, path: str | Path) -> None:
        """Open a picture, a folder of pictures or a run folder."""
        if path:
            self._release()
            self._start("Opening…", lambda: Project(path), self._opened)

    def use_model(self, path: str | Path) -> None:
        """Outline every picture with a saved model."""
        if path and (project := self.project):
            self._start("Outlining…", lambda: project.outline(self._progress, load_model(Path(path), "auto")))

    def _learn(self) -> None:
        assert self.project
        is_partial = self.buttons["Learn only from outlines that I made"].isChecked()
        self._start("Learning…", partial(self.project.learn, self._progress, is_partial))

    def _save(self) -> None:
        assert self.project
        size, unit = self.pixel_size.text().strip() or None, self.unit.text().strip() or None
        if size and size.replace(",", ".").replace(".", "", 1).isdecimal():
            size = float(size.replace(",", "."))
        save = partial(self.project.save, self._progress, pixel_size=size, unit=unit)
        self._start("Saving…", save, self.message.setText)

    def _start(
        self, doing: str, work: Callable[[], Any], then: Callable[[Any], object] | None = None
    ) -> None:
        if self.job:
            raise TexeltorchError("Wait for the work in progress, or cancel it.")
        self._store()
        self._cancel.clear()
        self._share, self.job = 0.0, (self._thread.submit(work), then or self._outlined)
        self.message.setText(doing)
        self._watch.start()
        self.setFocus()  # or a disabled button would pass it to a text field
        self._enable()

    def _progress(self, share: float) -> None:
        """Runs in the thread, so it touches no widget."""
        if self._cancel.is_set():
            raise CancelledError
        self._share = share

    def _poll(self) -> None:
        self.bar.setValue(round(100 * self._share))
        if (
            self.job and self.job[0].done() and not widgets.QApplication.mouseButtons().value
        ):  # not mid-stroke
            (future, then), self.job = self.job, None
            self._watch.stop()
            self.bar.reset()
            self._guarded(lambda: then(future.result()))

    def _guarded(self, action: Callable[[], object]) -> None:
        try:
            action()
        except CancelledError:
            self.message.setText("Cancelled. Your fixes are kept.")
        except Exception as error:
            self.message.setText(f"Error: {error}")
            if not isinstance(error, TexeltorchError | OSError):
                raise  # napari shows the traceback
        finally:
            self._enable()

    def _enable(self) -> None:
        for text, button in self.buttons.items():
            if text in ("Learn and outline all", "Use a model…", "Save") or text.startswith("Open"):
                button.setEnabled(not self.job and bool(self.project or text.startswith("Open")))
            else:
                button.setEnabled(bool(self.job if text == "Cancel" else self.shown))

    def _opened(self, project: Project) -> None:
        self.project = project
        self.destroyed.connect(lambda *_: project.close())
        self.pixel_size.setText(str(project.config.pixel_size or ""))
        self.unit.setText(project.config.unit or "")
        self.message.setText(f"Fixes are kept in {project.folder} as you make them.")
        self.pictures.addItems([file.file for file in project.files])
        self._list(range(len(project.files)))
        self.pictures.setCurrentRow(0)

    def _outlined(self, message: str) -> None:
        self.message.setText(message)
        self._list(range(self.pictures.count()))
        self._show()

    def _list(self, rows: Any) -> None:
        assert self.project
        for row in rows:
            verdict, has_fixes = self.project.status(file := self.project.files[row])
            self.pictures.item(row).setText(f"{file.file}: {verdict}{', edited' * has_fixes}")
            colour = QColor(COLOURS[verdict]) if verdict in COLOURS else None
            self.pictures.item(row).setData(Qt.ItemDataRole.ForegroundRole, colour)

    def _add_layers(self, side: int) -> None:
        viewer, layers = self.viewer, self.layers
        layers["picture"] = viewer.add_image(np.zeros((1, 1, 3), np.uint8), name="picture", rgb=True)
        layers["texels"] = texels = viewer.add_labels(np.zeros((1, 1), np.int32), name="texels")
        texels.contour, texels.opacity = (1 + side // 400, 1.0) if side <= MOST_OUTLINED else (0, 0.5)
        texels.mouse_drag_callbacks.insert(0, self._mouse)
        layers["kinds"] = viewer.add_points(name="kinds", ndim=2, border_color="black")
        for name, title in SHAPES.items():
            layers[name] = viewer.add_shapes(name=title, ndim=2, face_color="transparent")
            layers[name].current_edge_color, layers[name].current_edge_width = COLOURS[name], 1 + side / 400
        edits = [texels.events.paint, texels.events.set_data]  # an undo sends only the latter
        for event in edits + [layers[name].events.data for name in BOXES]:
            event.connect(self._edited)

    def _clear(self) -> None:
        for layer in self.layers.values():
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        self.shown, self.layers = None, {}
        self.verdict.clear()

    def _show(self) -> None:
        self._store()  # if this fails, the fixes stay on the screen
        if not self.project or self.pictures.currentRow() < 0:
            return
        file, before = self.project.files[self.pictures.currentRow()], self.shown and self.shown[0]
        try:
            editor = self.project.editor(file)
        except TexeltorchError:
            self._clear()
            raise
        if not self.layers or any(layer not in self.viewer.layers for layer in self.layers.values()):
            self._clear()
            self._add_layers(max(editor.picture.shape))
        self.shown, layers = None, self.layers
        layers["picture"].data = (editor.picture.rgb(fill=False) * 255).astype(np.uint8)
        layers["texels"].editable = False  # forgets the undo history, which is another picture's
        layers["texels"].data, layers["texels"].editable = editor.labels, True
        for name in BOXES:
            _draw_boxes(layers[name], editor.boxes.get(name, []))
        self.buttons["This picture is finished"].setChecked(editor.finished)
        self.shown = file, editor
        if file is not before:
            self.viewer.reset_view()
        self._choose(self._tool)
        self._describe(editor)
        self._unstored.stop()

    def _describe(self, editor: Editor) -> None:
        kinds, misses, found = editor.kinds(), editor.misses(), editor.found
        text = counted(len(kinds), "texel") + f", likely misses: {len(misses)}" * bool(misses) + "."
        if found is not None and found.verdict and not editor.finished:
            text += f" The model's result is {found.verdict}" + f": {found.reason}" * bool(found.reason) + "."
        _draw_boxes(self.layers["misses"], misses)
        for name in dict.fromkeys([*editor.model_kinds, *editor.named.values()]):
            if self.kind.findText(name) < 0:
                typed = self.kind.currentText()
                self.kind.addItem(name)
                self.kind.setEditText(typed)
        colours = {
            self.kind.itemText(i): one for i, one in zip(range(self.kind.count()), cycle(KIND_COLOURS))
        }
        is_plain = len(editor.model_kinds) < 2
        kinds = {
            n: name for n, name in kinds.items() if name in colours and (n in editor.named or not is_plain)
        }
        dots, windows = self.layers["kinds"], ndimage.find_objects(editor.labels) if kinds else []
        centres = [[(span.start + span.stop - 1) / 2 for span in windows[label - 1]] for label in kinds]
        dots.data = np.reshape(centres, (-1, 2))
        if kinds:
            dots.face_color, dots.size = [colours[name] for name in kinds.values()], editor.diameter / 3
        dots.editable = self.layers["misses"].editable = False
        counts = (f" Kind {name}: {n}, {colours[name]} dots." for name, n in Counter(kinds.values()).items())
        self.verdict.setText(text + "".join(counts))

    def _choose(self, tool: str) -> None:
        self._tool, self._merging = tool, 0
        self.hint.setText(TOOLS[tool])
        layer = self.layers[BOX_TOOLS.get(tool, "texels")]
        if layer not in self.viewer.layers:
            self.viewer.add_layer(layer)
        self.viewer.layers.selection.active, layer.visible = layer, True
        layer.mode = "add_rectangle" if tool in BOX_TOOLS else "paint" if tool == "Brush" else "pan_zoom"

    def _mouse(self, layer: Any, event: Any) -> Iterator[None]:
        point, start = tuple(np.round(layer.world_to_data(event.position)[-2:]).astype(int)), event.pos
        if not self.shown or not all(
            0 <= at < side for at, side in zip(point, layer.data.shape, strict=True)
        ):
            return
        if self._tool == "Brush" and layer.mode == "paint":
            layer.selected_label = int(layer.data[point]) or self.shown[1].new_label()
        is_click = layer.mode == "pan_zoom" and event.button == 1
        yield
        while event.type == "mouse_move":
            is_click &= np.abs(event.pos - start).max() <= CLICK_SLACK
            yield
        if is_click:
            self._guarded(partial(self._click, self.shown[1], point, "Shift" not in event.modifiers))

    def _click(self, editor: Editor, point: tuple[int, int], use_model: bool) -> None:
        if not self.project or not self.shown or self.shown[1] is not editor:
            return
        label, make = int(editor.labels[point]), self.layers["texels"].data_setitem
        if self._tool == "Add" and not label and use_model and editor.candidates is None:

            def then(candidates: np.ndarray) -> None:
                editor.candidates = candidates
                self.message.clear()
                if self._tool == "Add":
                    self._click(editor, point, use_model)

            self._start("Looking for doubtful texels…", partial(self.project.candidates, editor), then)
        elif self._tool == "Add" and not label:
            make(*editor.add(point, use_model))
        elif self._tool == "Delete" and label:
            make(*editor.delete(label))
        elif self._tool == "Kind" and label and self.kind.currentText().strip():
            make(*editor.set_kind(label, self.kind.currentText().strip()))
        elif self._tool == "Merge":
            if label and self._merging:
                make(*editor.merge(self._merging, label))
            self._merging = 0 if self._merging else label
            self.hint.setText("Now click the other piece." if self._merging else TOOLS["Merge"])

    def _undo(self) -> None:
        if self._tool in BOX_TOOLS:
            boxes = self.layers[BOX_TOOLS[self._tool]]
            boxes.data = boxes.data[:-1]
        else:
            self.layers["texels"].undo()

    def _edited(self, event: Any) -> None:
        self._unstored.start()

    def _changed(self) -> None:
        self._guarded(self._store)
        if self.shown:
            self._describe(self.shown[1])

    def _store(self) -> None:
        self._unstored.stop()
        if self.project and self.shown:
            file, editor = self.shown
            editor.labels = np.asarray(self.layers["texels"].data)
            editor.finished = self.buttons["This picture is finished"].isChecked()
            editor.boxes = {name: _boxes(self.layers[name].data) for name in BOXES}
            self.project.store(file, editor)
            self._list([self.project.files.index(file)])

    def _release(self) -> None:
        self._store()
        self._clear()
        self.pictures.clear()
        if self.project:
            self.project.close()
        self.project = None

    def event(self, event: Any) -> bool:
        """Store the fixes when the panel is hidden, and let go of the project when it is closed."""
        if event.type() == QEvent.Type.Hide:
            self._guarded(self._store)
        elif event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._cancel.set()
            self._thread.submit(int).result()  # waits for the work in progress
            self.job = None
            self._guarded(self._release)
        return bool(super().event(event))


def _draw_boxes(layer: Any, boxes: Any) -> None:
    """In napari, a pixel's centre has whole coordinates."""
    layer.data = []
    layer.add_rectangles([np.array([[y0, x0], [y1, x1]]) - 0.5 for x0, y0, x1, y1 in boxes])


def _boxes(shapes: list[np.ndarray]) -> list[list[int]]:
    """The [x0, y0, x1, y1] round each of napari's shapes, but for those that a mere click left."""
    boxes = [np.round([shape.min(0) + 0.5, shape.max(0) + 0.5])[:, ::-1].astype(int) for shape in shapes]
    return [box.ravel().tolist() for box in boxes if (box[1] - box[0]).min() > 1]
