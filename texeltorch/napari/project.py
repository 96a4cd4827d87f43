"""A set of pictures with its model, results and fixes, all in a folder of its own beside what was opened."""

import os
import shutil
from collections import defaultdict
from dataclasses import fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import yaml
from filelock import FileLock, Timeout

from texeltorch.cli import folders, locks
from texeltorch.cli.batch import load_model
from texeltorch.cli.console import counted
from texeltorch.cli.found import found_path, read_found, write_found
from texeltorch.cli.schema import TrainTexels, part, values
from texeltorch.discovery.self_training import Progress
from texeltorch.errors import TexeltorchError
from texeltorch.files import KEPT, RUN_MARK, replacing
from texeltorch.images.annotations import Annotation
from texeltorch.images.find import PictureFile, find_pictures
from texeltorch.images.options import ReadSettings
from texeltorch.measurement.options import MeasureSettings
from texeltorch.models.learning import learn
from texeltorch.models.model import TexelModel
from texeltorch.napari.editing import Editor, Fixes
from texeltorch.reports import outputs
from texeltorch.reports.options import ExportSettings
from texeltorch.settings import ExtractSettings, LearnSettings
from texeltorch.texels.result import Texels

SUFFIX = "-napari"
MODEL, FIXES = "model.pt", "fixes"
BOXES = ("examples", "not_examples")
CANDIDATE_THRESHOLD = -3.0  # log-odds, for adding by a click: lower offers more, and more fragments
LEARNING_SHARE = 0.7  # of the progress bar


class Project:
    """Opens a picture, a folder of them, a run folder, or a project's own folder, and holds it till `close`.

    What was opened is only read. A run gives its settings, model and results when it is first opened.
    """

    def __init__(self, path: str | Path) -> None:
        path = Path(os.path.abspath(os.path.expanduser(path)))
        is_run = (path / RUN_MARK).is_dir()
        self.folder = path if is_run and (path / FIXES).is_dir() else path.with_name(path.name + SUFFIX)
        is_new = not (self.folder / folders.CONFIG).is_file()
        if is_new and is_run and not (path / folders.CONFIG).is_file():
            raise TexeltorchError(f"{path} holds no single run; open one of a sweep's subfolders")
        settings = {} if is_new and not is_run else folders.read_config(path if is_new else self.folder)
        if not is_run or not settings.get("images"):
            settings["images"] = str(path / "pictures" if is_run else path)
        settings |= {"texture": None, "out": None, "parts_csv": False}  # stored texels have no parts
        self.config = TrainTexels(**{f.name: settings.get(f.name, f.default) for f in fields(TrainTexels)})
        self.files = find_pictures(settings["images"], part(self.config, ReadSettings))
        self.errors: dict[str, str] = {}  # for each file that could not be outlined
        if self.folder.is_dir() and not (self.folder / RUN_MARK).is_dir() and any(self.folder.iterdir()):
            raise TexeltorchError(f"{self.folder} holds other files; rename it, to make room for the results")
        folders.mark(self.folder)
        self._lock = FileLock(self.folder / RUN_MARK / f"{locks.WHOLE}.lock", timeout=0, thread_local=False)
        try:
            self._lock.acquire()
        except Timeout:
            raise TexeltorchError(f"{self.folder} is open in another window, or a run is writing") from None
        (self.folder / FIXES).mkdir(exist_ok=True)
        if is_new and is_run:
            self._take_over(path)
        if is_new:
            self._write_config()

    def close(self) -> None:
        self._lock.release()

    @property
    def model(self) -> TexelModel | None:
        return load_model(self.folder / MODEL, "auto") if (self.folder / MODEL).exists() else None

    def editor(self, file: PictureFile) -> Editor:
        """A picture with its texels and fixes, as they are on disk."""
        picture = file.read().masked(self.config.roi, self.config.exclude)
        found = read_found(found_path(self.folder, file.name), picture)
        return Editor(picture, found, Fixes.read(self._fixes_path(file), picture))

    def store(self, file: PictureFile, editor: Editor) -> None:
        """Write a picture's fixes, if it has or had any."""
        fixes, path = editor.fixes, self._fixes_path(file)
        if fixes.fixed.any() or fixes.finished or any(fixes.boxes.values()):
            fixes.write(path)
        else:
            path.unlink(missing_ok=True)

    def status(self, file: PictureFile) -> tuple[str, bool]:
        """Its verdict, and whether it has fixes, without reading the picture."""
        verdict = "unreadable" if file.file in self.errors else "not outlined"
        if (path := found_path(self.folder, file.name)).exists():
            with np.load(path) as found:
                verdict = str(found["verdict"]) or "outlined"
        return verdict, self._fixes_path(file).exists()

    def candidates(self, editor: Editor) -> np.ndarray:
        """A label image that has the model's doubtful texels too."""
        model = self.model
        return (
            self._extract(model, editor.picture, CANDIDATE_THRESHOLD).labels if model else 0 * editor.labels
        )

    def learn(self, progress: Progress, partial: bool = False) -> str:
        """Learn from the fixes and boxes, or unaided, and outline every picture again.

        A picture with fixes teaches all that it shows, or with `partial` only the user's own outlines.
        """
        editors = self._edited()
        labelled = {name: one for name, one in editors.items() if one.finished or one.fixes.fixed.any()}
        partial |= self.config.partial or any(o.found is None and not o.finished for o in labelled.values())
        given = {
            file.file: file.labels_if_in(self.config.labels) for file in self.files if self.config.labels
        }
        labels = {name: path for name, path in given.items() if path} | _annotations(labelled, partial)
        boxed = [name for name, one in editors.items() if any(one.boxes.values())]
        if len(boxed) > 1:
            raise TexeltorchError(f"boxes count in one picture only; remove those in {' or '.join(boxed)}")
        notes = [f"Learned from {counted(len(labels), 'fixed picture')}."] * bool(labels)
        if boxed and {*labels} - {*boxed}:
            notes.append(f"The boxes in {boxed.pop()} were not used, as other pictures have fixes.")
        files = [file for file in self.files if file.file in editors or file.file not in self.errors]
        files.sort(key=lambda file: file.file not in boxed)  # boxes refer to the first picture
        boxes = {name: editors[boxed[0]].boxes.get(name) or None if boxed else None for name in BOXES}
        model = learn(
            files,
            [labels.get(file.file) for file in files] if labels else None,
            lambda share: progress(LEARNING_SHARE * share),
            **values(self.config, LearnSettings) | boxes | {"partial": partial and bool(labels)},
        )
        done = self.outline(lambda share: progress(LEARNING_SHARE + (1 - LEARNING_SHARE) * share), model)
        return " ".join([*notes, done])

    def outline(self, progress: Progress, model: TexelModel) -> str:
        """Make `model` the project's. Nothing changes until every picture is done, so a cancel mixes none."""
        errors = {}
        with TemporaryDirectory(dir=self.folder / RUN_MARK) as staging:
            for number, file in enumerate(self.files):
                progress(number / len(self.files))
                try:
                    write_found(found_path(Path(staging), file.name), self._extract(model, file))
                except TexeltorchError as error:
                    errors[file.file] = str(error)
            if len(errors) == len(self.files):
                raise TexeltorchError(errors[self.files[0].file])
            progress(1.0)
            self._adopt(Path(staging), model)
        self.errors = errors
        return " ".join(
            [f"Outlined {counted(len(self.files) - len(errors), 'picture')}.", *[*errors.values()][:3]]
        )

    def save(self, progress: Progress, **measuring: Any) -> str:
        """Write labels, overlays, tables and the report, of what the viewer shows."""
        self.config = replace(self.config, **measuring)
        self._write_config()
        measure, exports = part(self.config, MeasureSettings), part(self.config, ExportSettings)
        names = _own_names(self._edited())
        parts, failures, kept = [], {}, {*(self.folder / KEPT).rglob("*")}
        for number, file in enumerate(self.files):
            progress(number / len(self.files))
            try:
                editor = self.editor(file)
                if editor.found is None and not editor.finished and not editor.labels.any():
                    raise TexeltorchError(f"{file.file} is not outlined yet.")
                outputs.write_picture(self.folder, file.name, editor.texels(names), measure, exports)
                parts.append(outputs.part_path(self.folder, file.name))
            except TexeltorchError as error:
                failures[file.file] = str(error)
        if not parts:
            raise TexeltorchError(failures[self.files[0].file])
        totals = outputs.write_run(self.folder, parts, failures, measure, exports)
        notes = [f"Filters removed {totals.removed}."] * bool(totals.removed) + [*failures.values()]
        if misfits := len(parts) - totals.pictures:
            notes.insert(0, f"The totals leave out {counted(misfits, 'failed picture')}.")
        if kept != {*(self.folder / KEPT).rglob("*")}:
            notes.insert(0, f"Files that you had changed there are now in {KEPT}/.")
        return " ".join([f"Saved {counted(totals.count, 'texel')} in {self.folder}.", *notes[:3]])

    def _extract(self, model: TexelModel, picture: Any, threshold: float = 0.0) -> Texels:
        threshold = min(threshold, self.config.threshold or 0.0)
        return model.extract(picture, threshold, **values(self.config, ExtractSettings))

    def _edited(self) -> dict[str, Editor]:
        return {file.file: self.editor(file) for file in self.files if self._fixes_path(file).exists()}

    def _fixes_path(self, file: PictureFile) -> Path:
        return self.folder / FIXES / f"{file.file}.npz"

    def _write_config(self) -> None:
        settings = {name: str(v) if isinstance(v, str) else v for name, v in vars(self.config).items()}
        with replacing(self.folder / folders.CONFIG) as partial:
            partial.write_text(yaml.safe_dump(settings, allow_unicode=True), encoding="utf-8")

    def _adopt(self, run: Path, model: TexelModel | None) -> None:
        """Take a model, and the texels that it found in another folder."""
        if model is not None:
            model.save(self.folder / MODEL)
        for file in self.files:
            source, target = found_path(run, file.name), found_path(self.folder, file.name)
            if source.exists():
                with replacing(target) as partial:
                    shutil.copyfile(source, partial)
            else:
                target.unlink(missing_ok=True)

    def _take_over(self, run: Path) -> None:
        """A run's boxes become fixes, and so do label images that its model did not make."""
        model = Path(folders.read_config(run).get("model") or run / MODEL)
        self._adopt(run, load_model(model, "cpu") if model.exists() else None)
        for file in self.files:
            labels = outputs.labels_path(run, file.name)
            is_own = labels.exists() and (
                outputs.is_corrected(labels) or not found_path(run, file.name).exists()
            )
            boxes = {name: getattr(self.config, name) or [] for name in BOXES if file is self.files[0]}
            if (is_own or any(boxes.values())) and not self._fixes_path(file).exists():
                editor = self.editor(file)
                editor.boxes = boxes
                if is_own:
                    own = Annotation.read(labels, editor.picture.shape)
                    editor.labels = own.labels
                    for label, name in editor.kinds().items():
                        if own.kinds.get(label, name) != name:
                            editor.named[label] = own.kinds[label]
                    editor.finished = editor.found is None
                self.store(file, editor)


def _own_names(editors: dict[str, Editor]) -> list[str]:
    return sorted({name for editor in editors.values() for name in editor.fixes.kinds.values()})


def _annotations(editors: dict[str, Editor], partial: bool) -> dict[str, Annotation]:
    """What each picture teaches. Texels that the user has not named keep the model's kind.

    But two names or more, with a new one among them, start afresh: a kind of the model's takes the name
    that the user gave to some of its texels, or none if that is not one name.
    """
    names, found = {*_own_names(editors)}, {file: editor.found_kinds() for file, editor in editors.items()}
    given = defaultdict[str, set[str]](set)
    for file, editor in editors.items():
        for label, name in editor.fixes.kinds.items():
            given[found[file][label]].add(name)
    annotations = {}
    for file, editor in editors.items():
        fixes, known = editor.fixes, editor.model_kinds
        if len(names) > 1 and not names <= {*known}:
            called = {kind: min(given[kind]) for kind in known if len(given[kind]) == 1}
        else:  # with no name at all, learning is left to sort them anew
            called = {kind: kind for kind in known if names or not kind.isdecimal()}
        kinds = {label: called[kind] for label, kind in found[file].items() if kind in called} | fixes.kinds
        labels = fixes.labels * fixes.fixed if partial and not fixes.finished else fixes.labels
        annotations[file] = Annotation(labels, kinds)
    return annotations
