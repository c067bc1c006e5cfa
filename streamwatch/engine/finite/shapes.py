"""Recognises predictions, labels and plain randomised tests in raw records, and drafts a configuration for them.

It goes by the names and values of fields, so its draft is for a person to check. The daemon itself guesses nothing.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import msgspec

from streamwatch.settings.mapping import Mapping as FieldMapping

_Columns: TypeAlias = dict[str, list[Any]]  # The values at each path of a topic's records

# How each field tends to be named, best first
_NAMES = {
    "id": (r"id", r".*(request|prediction|event|transaction|query|trace)_?id", r".*_(id|uuid)"),
    "timestamp": (r"timestamp", r"(.*_)?(timestamp|time|ts|at)"),
    "experiment": (r"experiment", r"(.*_)?experiment(_name|_id)?"),
    "arm": (r"arm", r"(.*_)?(model|variant)(_name|_version|_id)?"),
    "label": (r"label", r"(.*_)?(label|truth|actual|y_true|target)(_.*)?", r"y|is_.*|clicked|converted"),
    "treatment": (r"treatment", r"(.*_)?(treated|treatment|group|variant|arm|bucket)"),
    "outcome": (r"outcome", r"(.*_)?(outcome|converted|conversion|clicked|revenue|purchased)"),
}
_PREDICTION = (
    r"(.*_)?(predict(ion|ed)s?|preds?|prob(a|ability|abilities)?|p|y_?hat|forecast|output|score)(_.*)?"
)
_INCUMBENT = r"(.*_)?(a|(old|live|prod(uction)?|champion|incumbent|control|baseline|current|primary)(_.*)?)"
_MOST_ARMS = 10


def leaves(value: object, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each path of a record with its value. Of a list, only the first item is looked at."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from leaves(inner, f"{prefix}{name}.")
    elif isinstance(value, list) and value:
        yield from leaves(value[0], f"{prefix}0.")
    else:
        yield prefix.removesuffix("."), value


def draft(records: Mapping[str, Iterable[bytes]]) -> dict[str, Any] | None:
    """Return the settings that would fit some JSON records of each topic, or None if they have no known shape."""
    topics = {topic: columns for topic, some in records.items() if (columns := _columns(some))}
    return _of_predictions(topics) or _of_randomised_test(topics)


def _columns(records: Iterable[bytes]) -> _Columns:
    columns: _Columns = defaultdict(list)
    for record in records:
        try:
            found = list(leaves(msgspec.json.decode(record, type=dict)))
        except (msgspec.DecodeError, RecursionError):
            continue
        for path, value in found:
            if isinstance(value, str | int | float):
                columns[path].append(value)
    return dict(columns)


def _fits(pattern: str, name: object) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]+", "_", str(name)).lower()
    return bool(re.fullmatch(pattern, words))


def _find(columns: _Columns, *fields: str, but: Iterable[str] = ()) -> dict[str, str]:
    """Choose a path for each of the fields that the columns seem to have."""
    found: dict[str, str] = {}
    for field in fields:
        free = [path for path in columns if path not in (*but, *found.values())]
        if field in ("arm", "treatment"):
            free = [path for path in free if len({*columns[path]}) <= _MOST_ARMS]
        if path := next((path for name in _NAMES[field] for path in free if _fits(name, path)), None):
            found[field] = path
    return found


def _incumbent_first(names: Iterable[Any]) -> list[Any]:
    return sorted(names, key=lambda name: (not _fits(_INCUMBENT, name), str(name)))


def _mapping(
    topic: str, columns: _Columns, found: dict[str, str], constants: dict[str, str]
) -> dict[str, Any]:
    fields = _find(columns, "experiment", "id", "timestamp", but=found.values()) | found
    if "experiment" not in fields and {*found} - {"label", "outcome"}:
        constants = {"experiment": "my-experiment"} | constants
    renamed = {field: path for field, path in fields.items() if field != path}
    return {
        name: value
        for name, value in {"match": topic, "constants": constants, "fields": renamed}.items()
        if value
    }


def _of_predictions(topics: dict[str, _Columns]) -> dict[str, Any] | None:
    found: dict[str, dict[str, str]] = {}
    for topic, columns in topics.items():
        others = _find(columns, "experiment", "id", "timestamp").values()
        paths = _incumbent_first(path for path in columns if _fits(_PREDICTION, path) and path not in others)
        is_pair = len(paths) > 1 and _fits(_INCUMBENT, paths[0])
        found[topic] = dict(
            zip(("prediction_a", "prediction_b") if is_pair else ("prediction",), paths, strict=False)
        )
        found[topic] |= _find(columns, "label", but=[*paths, *others])
        if "prediction" in found[topic]:
            found[topic] |= _find(columns, "arm", but=[*paths, *others])
    labels = [
        value for topic, own in found.items() if "label" in own for value in topics[topic][own["label"]]
    ]
    paths_of = {
        topic: [own[field] for field in own if field.startswith("prediction")] for topic, own in found.items()
    }
    predictions = [
        value for topic, paths in paths_of.items() for path in paths for value in topics[topic][path]
    ]
    # Without a label in sight, a `score` is more likely the quality of an answer than a prediction.
    if not predictions or (
        not labels and all("score" in path.lower() for paths in paths_of.values() for path in paths)
    ):
        return None
    loss, positive = _loss(predictions, labels)
    singles = _incumbent_first(topic for topic, own in found.items() if "prediction" in own)
    arms = {
        topic: [*map(str, {*topics[topic][found[topic]["arm"]]})] if "arm" in found[topic] else [topic]
        for topic in singles
    }
    incumbent, *rivals = _incumbent_first({arm for some in arms.values() for arm in some}) or [""]
    mappings = []
    for topic, own in ((topic, own) for topic, own in found.items() if own):
        is_constant = topic in singles and "arm" not in own
        mapping = _mapping(topic, topics[topic], own, {"arm": topic} if is_constant else {})
        if topic in singles:
            mapping |= {"arm_a": incumbent} | (
                {"challengers": rivals} if len(rivals) > 1 else {"arm_b": rivals[0]} if rivals else {}
            )
        mappings.append(mapping | ({"positive": positive} if positive and "label" in own else {}))
    return {"defaults": {"loss": loss}, "mappings": mappings}


def _loss(predictions: list[Any], labels: list[Any]) -> tuple[str, str | None]:
    """Return the loss that suits the values and, for two named classes beside probabilities, the rarer one."""
    if any(isinstance(value, str | bool) for value in predictions) or {*predictions} <= {0, 1}:
        return "accuracy", None
    classes = Counter(labels)
    if len(classes) > 2 or not all(0 <= value <= 1 for value in predictions):
        return "absolute_error", None
    return "log_loss", None if {*classes} <= {0, 1} else str(classes.most_common()[-1][0])


def _of_randomised_test(topics: dict[str, _Columns]) -> dict[str, Any] | None:
    found = {topic: _find(columns, "treatment", "outcome") for topic, columns in topics.items()}
    if {field for own in found.values() for field in own} != {"treatment", "outcome"}:
        return None
    mappings, usual = [], FieldMapping()
    for topic, own in ((topic, own) for topic, own in found.items() if own):
        mappings.append(_mapping(topic, topics[topic], own, {}))
        groups = _incumbent_first({str(value) for value in topics[topic].get(own.get("treatment", ""), ())})
        if len(groups) > 1 and not {group.lower() for group in groups} <= {*usual.control, *usual.treated}:
            mappings[-1] |= {"control": groups[0], "treated": groups[1]}
    return {"mappings": mappings}
