"""The napari plugin. Only `panel` imports napari and Qt."""
