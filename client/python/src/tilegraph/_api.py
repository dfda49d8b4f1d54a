"""The API's messages and methods, built from the descriptors in api.binpb.

Descriptors, unlike generated modules, suit every release of protobuf, and a pool of their own keeps
them from clashing with stubs that a user generated.
"""

from dataclasses import dataclass
from importlib import resources
from types import SimpleNamespace
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message: TypeAlias = Any


@dataclass(frozen=True)
class Method:
    path: str
    response: type[Message]
    safe_to_retry: bool


_files = descriptor_pb2.FileDescriptorSet.FromString(
    resources.files("tilegraph").joinpath("api.binpb").read_bytes()
).file
_pool: Any = descriptor_pool.DescriptorPool()
_classes = message_factory.GetMessages(_files, _pool)

pb = SimpleNamespace(**{name.rpartition(".")[2]: cls for name, cls in _classes.items()})

METHODS = {
    method.name: Method(
        path=f"/{file.package}.{service.name}/{method.name}",
        response=_classes[method.output_type.lstrip(".")],
        safe_to_retry=bool(method.options.idempotency_level),
    )
    for file in _files
    for service in file.service
    for method in service.method
}


class Enum:
    """An enum of the API under the names that users write: REDUCE_MAX is "max"."""

    def __init__(self, name: str, prefix: str) -> None:
        values = _pool.FindEnumTypeByName(f"tilegraph.v1.{name}").values
        self.names: dict[int, str] = {
            value.number: value.name.removeprefix(prefix).lower().replace("_", "-")
            for value in values
            if not value.name.endswith("UNSPECIFIED")
        }
        self.numbers = {name: number for number, name in self.names.items()}

    def number(self, argument: str, name: str | None) -> int | None:
        if name is None:
            return None
        if (number := self.numbers.get(str(name).replace("_", "-"))) is None:
            raise ValueError(f"{argument} is {name!r}; expected one of {', '.join(self.numbers)}")
        return number


DATA_TYPE = Enum("DataType", "DATA_TYPE_")
ID_KIND = Enum("IdKind", "ID_KIND_")
METRIC = Enum("Metric", "METRIC_")
OPERATOR = Enum("Operator", "OPERATOR_")
REDUCE = Enum("Reduce", "REDUCE_")
ROUTE = Enum("Route", "ROUTE_")
ROWS = Enum("Rows", "ROWS_")
