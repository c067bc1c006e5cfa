from streamwatch.engine.finite.sampling import Sample
from streamwatch.settings.root import Settings
from tests.records import TEN, pair, table


def test_a_mapped_path_that_no_record_has_is_named():
    fields = {"unit": "user.idd", "version": "model", "metric": None}
    settings = Settings(mappings=[{"fields": fields}])
    tables = [table([pair(user={"id": 1}, **more)], settings) for more in ({}, {"model": "v1"})]
    assert list(Sample(tables, settings, TEN).hints(TEN)) == [
        "`unit` is mapped to `user.idd`, which none of these records of events has."
    ]


def test_one_mapping_may_serve_predictions_and_their_labels():
    fields = {"prediction_a": "old", "prediction_b": "new", "label": "truth", "unit": "user"}
    settings = Settings(defaults={"loss": "absolute_error"}, mappings=[{"fields": fields}])
    common = {"id": "r1", "timestamp": TEN}
    prediction = common | {"experiment": "x", "old": 1, "new": 2}
    topics = {
        "eu": prediction | {"user": 7},
        "us": prediction | {"id": "r2"},
        "labels": common | {"truth": 2},
    }
    tables = [table([record], settings, topic) for topic, record in topics.items()]
    assert list(Sample(tables, settings, TEN).hints(TEN)) == [
        "`unit` is mapped to `user`, which none of these records of us has."
    ]
