"""The logs, as TensorBoard's own backend reads them."""

from tensorboard import context
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams.backend_context import Context

from texeltorch.reports.curves import log_run


def test_the_hparams_tab_has_the_columns_of_every_kind_of_run(tmp_path):
    log_run(tmp_path / "train", settings={"K": 4}, scores={"f": 0.9})
    log_run(tmp_path / "evaluate", scores={"count": 12})
    log_run(tmp_path / "classify", settings={"rule": "paper"}, scores={"accuracy": 1.0})
    runs = EventMultiplexer().AddRunsFromDirectory(str(tmp_path))
    runs.Reload()
    backend = Context(TBContext(data_provider=MultiplexerDataProvider(runs, str(tmp_path))))
    request = context.RequestContext()
    metadata, provided = (
        backend.hparams_metadata(request, ""),
        backend.hparams_from_data_provider(request, "", 0),
    )
    experiment = backend.experiment_from_metadata(request, "", True, metadata, provided)
    assert {column.name for column in experiment.hparam_infos} == {"K", "rule"}
    assert {column.name.tag for column in experiment.metric_infos} == {
        "final/f",
        "final/count",
        "final/accuracy",
    }
