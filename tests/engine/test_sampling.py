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
