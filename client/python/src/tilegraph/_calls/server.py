"""The server's state, and the tensors that it holds."""

from tilegraph._api import pb
from tilegraph._exchange import Exchange, HeldTensor
from tilegraph._steps import Plan
from tilegraph._tensors import encode
from tilegraph._values import DeviceInfo, ServerStatus, Tensor, from_message


def status(exchange: Exchange, /) -> Plan[ServerStatus]:
    """The state of the server, or of one of its replicas, ready or not."""
    reply = yield from exchange.call("GetStatus", pb.GetStatusRequest())
    devices = [from_message(DeviceInfo, device) for device in reply.devices]
    return from_message(ServerStatus, reply, devices=devices)


def upload(
    exchange: Exchange, /, x: Tensor, *, graph: str | None = None, beside: HeldTensor | None = None
) -> Plan[HeldTensor]:
    """Puts x on a server, for use in many calls: on the replica that holds `beside`, if given.

    With `graph` it lies on that graph's device, so that no call has to copy it there.
    """
    return exchange.hold((yield from exchange.upload(encode(x), graph)))


def download(exchange: Exchange, /, held: HeldTensor, *, like: Tensor = None) -> Plan[Tensor]:
    """The value of a held tensor, which stays held. It is a torch tensor if `like` is one."""
    return (yield from exchange.fetch(held, like))


def release(exchange: Exchange, /, held: HeldTensor) -> Plan[None]:
    """Frees a held tensor. The server does so itself once it has been idle for a while."""
    yield from exchange.call("DropTensors", pb.DropTensorsRequest(names=[held._message.name]))
