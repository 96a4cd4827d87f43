"""Exports, read back by the libraries that users read them with."""

import numpy as np
import pytest
import roifile
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask
from skimage.draw import polygon2mask

from texeltorch.images.files import read_labels
from texeltorch.images.render import render
from texeltorch.reports.coco import annotations
from texeltorch.reports.outputs import write_labels
from texeltorch.reports.rois import write_rois
from texeltorch.texels.result import Texels

pytestmark = pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")  # inside pycocotools
SPECKS = arrays(
    np.int32, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.sampled_from([0, 2, 7])
)


def assert_round_trips(labels, path):
    texels = Texels.from_labels(labels, labels)
    write_rois(path, texels)
    rois, entries = roifile.roiread(path), annotations(texels)
    assert [int(roi.name) for roi in rois] == [e["label"] for e in entries] == sorted(set(labels.flat) - {0})
    for roi, entry in zip(rois, entries, strict=True):
        mask = labels == entry["label"]
        loops = [polygon2mask(labels.shape, xy[:, ::-1] - 0.5) for xy in roi.coordinates(multi=True)]
        assert np.array_equal(np.logical_xor.reduce(loops), mask)
        assert np.array_equal(coco_mask.decode(entry["segmentation"]), mask)
        assert entry["bbox"] == coco_mask.toBbox(coco_mask.encode(np.asfortranarray(mask))).tolist()
        assert entry["bbox"] == [roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top]
        assert entry["area"] == mask.sum()


@settings(max_examples=60)
@given(SPECKS)
def test_holes_pieces_and_pinches_round_trip(tmp_path_factory, labels):
    assert_round_trips(labels, tmp_path_factory.getbasetemp() / "specks.zip")


def test_a_pile_round_trips(tmp_path):
    assert_round_trips(render("pebbles", 0, shape=(100, 140)).labels, tmp_path / "a.zip")


@pytest.mark.parametrize("column", [32_766, 40_000, 60_530])
def test_texels_far_along_a_panorama_round_trip(tmp_path, column):
    labels = np.zeros((4, 60_535), np.int32)
    labels[1:3, column : column + 5] = 1
    assert_round_trips(labels, tmp_path / "a.zip")


@pytest.mark.parametrize(("count", "dtype"), [(65_535, np.uint16), (70_000, np.uint32)])
def test_labels_stay_distinct_past_16_bits(tmp_path, count, dtype):
    labels = np.arange(300 * 300).reshape(300, 300).clip(max=count)
    write_labels(tmp_path / "a.tif", Texels.from_labels(labels, labels))
    assert tifffile.imread(tmp_path / "a.tif").dtype == dtype
    assert np.array_equal(read_labels(tmp_path / "a.tif"), labels)
