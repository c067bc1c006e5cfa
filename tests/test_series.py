import pytest

from streamwatch.cli.options import named_series
from streamwatch.errors import InputError
from streamwatch.monitor.status import SeriesView, Snapshot, Standing
from streamwatch.series import SeriesKey, find_series
from streamwatch.settings.root import Settings
from streamwatch.store import Store, monitors
from tests.notify.messages import alert, receiver_settings

V7 = SeriesKey("ranker", "ndcg", "v7")


@pytest.fixture
def meant(tmp_path):
    """The series that a command would change."""
    store = Store(f"sqlite:///{tmp_path}/state.db", create=True)

    def find(known, experiment, metric=None, version=None):
        with store.transaction(write=True) as db:
            monitors.register(db, {key.id: key for key in known}, 0)
        return named_series(store, experiment, metric, version)

    yield find
    store.close()


@pytest.mark.parametrize("names", [{"version": ""}, {"metric": ""}])
def test_an_empty_name_stands_for_another_only_at_the_gate(meant, names):
    assert meant([V7], "ranker") == V7
    with pytest.raises(InputError, match=r"No series ranker is known\. The experiment has ranker/ndcg@v7"):
        meant([V7], "ranker", **names)
    ready = Snapshot([SeriesView(V7, Standing())], unready=None, complete_at=0)
    assert "still open" in ready.gate(0, "ranker", **names).reason


def test_an_empty_version_picks_the_series_without_one(meant):
    bare = V7._replace(version="")
    assert meant([V7, bare], "ranker", version="") == bare
    with pytest.raises(InputError, match="Name the version:"):
        meant([V7, bare], "ranker")


def test_a_decomposed_name_finds_its_series_rules_and_receivers(meant):
    typed, key = "cafe\u0301", SeriesKey("caf\u00e9", "caf\u00e9")
    assert meant([key], typed, typed) == key
    rules = Settings(experiments={typed: {"alpha": 0.1, "metrics": {typed: {"confidence": 0.8}}}}).rules(key)
    assert (rules.alpha, rules.confidence) == (0.1, 0.8)
    receiver = receiver_settings("webhook", url="http://127.0.0.1/", experiments=typed)
    assert receiver.wants(alert(experiment=key.experiment))
    with pytest.raises(ValueError, match="twice"):
        Settings(experiments={typed: {}, key.experiment: {}})


def test_a_challenger_is_a_series_of_its_own_and_changes_no_other_id():
    plain = SeriesKey("ranker", "ndcg", "v7")
    first, second = (plain._replace(challenger=name) for name in ("m1", "m2"))
    assert plain.id == 8316505556971625609  # As stores of format 1 hold it
    assert (
        len({key.id for key in (plain, first, second)})
        == len({key.family for key in (plain, first, second)})
        == 3
    )
    assert find_series([first, second], "ranker", challenger="m2") == second
    with pytest.raises(LookupError, match="Name the challenger: ranker could be ranker/ndcg@v7#m1"):
        find_series([first, second], "ranker")
