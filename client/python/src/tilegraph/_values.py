"""What calls take and return. proto/tilegraph/v1/types.proto explains the fields."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, TypeAlias, TypeVar

from numpy.typing import NDArray

from tilegraph._api import DATA_TYPE, ID_KIND, Message

# A NumPy array, a torch tensor, a HeldTensor or, as an argument, nested lists. It is Any so that
# type checking needs no torch.
Tensor: TypeAlias = Any


class Edges(NamedTuple):
    """Edges by node id. In a bipartite graph the sources are users and the targets items."""

    sources: Tensor
    targets: Tensor
    weights: Tensor | None = None


class Nodes(NamedTuple):
    """Node ids with a row of features each. In a bipartite graph: the users, then `items`."""

    ids: Tensor | None = None
    features: Tensor | None = None
    items: Tensor | None = None


@dataclass(frozen=True)
class Trace:
    graph_version: int
    model_version: int
    device: str
    kernel: str
    cached: bool
    batch_size: int
    queue_ms: float
    transfer_ms: float
    compute_ms: float


@dataclass(frozen=True)
class GraphInfo:
    name: str
    version: int
    rows: int
    cols: int
    entries: int
    value_type: str | None
    symmetric: bool
    oriented: bool
    bipartite: bool
    id_kind: str
    item_id_kind: str
    feature_width: int
    feature_type: str | None
    device: str
    resident_bytes: int
    host_bytes: int
    pending_edges: int
    tiled_entries: int
    tile_density: float
    reordered: bool


@dataclass(frozen=True)
class Degrees:
    min: int
    median: int
    mean: float
    p99: int
    max: int
    empty_rows: int


@dataclass(frozen=True)
class KernelChoice:
    type: str
    width: int
    kernel: str


@dataclass(frozen=True)
class GraphDescription:
    graph: GraphInfo
    degrees: Degrees
    kernels: list[KernelChoice]
    picture: NDArray[Any] | None
    reordered_picture: NDArray[Any] | None


@dataclass(frozen=True)
class GraphContents:
    """One version of a graph. `ids` and `items` are None where ids are row numbers."""

    graph: GraphInfo
    matrix: Any  # a scipy.sparse.csr_array
    ids: NDArray[Any] | None
    items: NDArray[Any] | None
    features: NDArray[Any] | None


@dataclass(frozen=True)
class ModelInfo:
    name: str
    version: int
    graph: str
    input_width: int
    output_width: int
    parameters: int
    layers: list[str]
    pools: bool


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    model: str
    compute_capability: str
    kernel_family: str
    budget_bytes: int
    used_bytes: int


@dataclass(frozen=True)
class ServerStatus:
    version: str
    ready: bool
    read_only: bool
    durable: bool
    uptime_seconds: float
    devices: list[DeviceInfo]
    graphs: int
    models: int
    held_tensors: int
    held_bytes: int
    problems: list[str]


class Recommendations(NamedTuple):
    """One node's list, best first."""

    ids: NDArray[Any]
    scores: NDArray[Any]


@dataclass(frozen=True)
class Eigenpairs:
    eigenvalues: NDArray[Any]  # largest first
    vectors: NDArray[Any] | None  # [rows, k]
    residuals: NDArray[Any]
    iterations: int


@dataclass(frozen=True)
class Evaluation:
    value: float
    count: int


T = TypeVar("T")

_ENUMS = {"DataType": DATA_TYPE, "IdKind": ID_KIND}


def from_message(cls: type[T], message: Message, **given: Any) -> T:
    """The dataclass with the message's fields of the same names, other than those given."""
    for field in fields(cls):  # type: ignore[arg-type]
        if field.name not in given:
            value = getattr(message, field.name)
            if enum := message.DESCRIPTOR.fields_by_name[field.name].enum_type:
                value = _ENUMS[enum.name].names.get(value)
            given[field.name] = list(value) if field.type == list[str] else value
    return cls(**given)
