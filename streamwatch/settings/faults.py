"""What pydantic refuses in keywords, flags or a query, said in one line."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

from pydantic import BaseModel, ValidationError

from streamwatch.errors import InputError

_Model = TypeVar("_Model", bound=BaseModel)
Naming: TypeAlias = Callable[[list[str]], str]  # From the steps to a value, to what the user calls it


def validated(model: type[_Model], given: Mapping[str, Any], name: Naming = ".".join) -> _Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise InputError(explained(error.errors(), name)) from None


def explained(faults: Iterable[Mapping[str, Any]], name: Naming) -> str:
    return "; ".join(
        ": ".join(filter(None, [name(list(map(str, fault["loc"]))), _plainly(fault)])) for fault in faults
    )


def _plainly(fault: Mapping[str, Any]) -> str:
    message: str = fault["msg"]
    return "no such keyword" if fault["type"] == "extra_forbidden" else message.removeprefix("Value error, ")
