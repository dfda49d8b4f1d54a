"""Accuracy and loss from the real server, against torch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from tests.end_to_end.plain_gcn import OUTPUTS, PlainGcn, random_graph
from tests.end_to_end.planetoid import read_planetoid, train
from torch_geometric.nn import GCN

import tilegraph

NODES = 60


@pytest.fixture(scope="module")
def client(client, tmp_path_factory):
    edges, features = random_graph(NODES, 200)
    client.load_graph("judged", edges, features=features)
    client.load_model("judged", PlainGcn(tmp_path_factory.mktemp("model")).folder)
    return client


def test_cora_through_the_command(server, client, shared, tmp_path):
    data = read_planetoid(shared, "cora")
    y, test = data.y, data.test_mask
    torch.manual_seed(0)
    model = GCN(data.num_features, 16, 2, 7)
    outputs = train(model, data, epochs=15)[test]

    client.load_graph("judged-cora", data)
    client.load_model("judged-gcn", tilegraph.export(model, tmp_path / "model", example=data))
    np.save(tmp_path / "mask.npy", test)

    def evaluate(targets, *options):
        np.save(tmp_path / "targets.npy", targets)
        files = ["--targets", tmp_path / "targets.npy", "--nodes-file", tmp_path / "mask.npy"]
        reply = server.json("eval", "judged-gcn", "judged-cora", *files, *options)
        assert reply["count"] == 1000
        return reply["value"]

    accuracy = (outputs.argmax(1) == y[test]).double().mean().item()
    assert evaluate(y, "--metric", "accuracy") == accuracy > 0.7
    loss = F.smooth_l1_loss(outputs, F.one_hot(y)[test].float(), beta=1 / 9).item()
    assert evaluate(F.one_hot(y), "--metric", "smooth-l1", "--sigma", 3) == pytest.approx(
        loss, 1e-5
    )


@pytest.mark.parametrize("precision", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32, np.int64])
def test_loss_for_every_type(client, precision, dtype):
    like = client.infer("judged", "judged", precision=precision)
    outputs = torch.tensor(np.float64(like))
    targets = (outputs.numpy() + np.random.default_rng(0).normal(size=outputs.shape)).astype(dtype)
    for sigma in None, 0.5, 3:
        served = client.evaluate(
            "judged", "judged", targets, metric="smooth-l1", sigma=sigma, precision=precision
        )
        expected = F.smooth_l1_loss(
            outputs, torch.tensor(targets).double(), beta=(sigma or 1) ** -2
        )
        assert (served.value, served.count) == (pytest.approx(expected.item(), 1e-12), NODES)


@pytest.mark.parametrize("route", ["auto", "neighborhood"])
def test_chosen_nodes(client, route):
    nodes = [17, 3, 17, 40]
    classes = client.infer("judged", "judged")[nodes].argmax(1)
    classes[1] = (classes[1] + 1) % OUTPUTS
    for targets in classes, np.float32(classes)[:, None]:
        served = client.evaluate(
            "judged", "judged", targets, metric="accuracy", nodes=nodes, route=route
        )
        assert (served.value, served.count) == (0.75, 4)


def test_a_nan_output_is_never_right(client):
    features = np.full((NODES, 8), np.nan, np.float32)
    targets = np.zeros(NODES, np.int64)
    served = client.evaluate("judged", "judged", targets, metric="accuracy", features=features)
    assert served.value == 0


@pytest.mark.parametrize(
    ("metric", "targets", "options", "message"),
    [
        ("accuracy", [0, 1.5], {}, "row 1 is 1.5, but the model's classes are .* 0 to 3"),
        ("accuracy", [4, 0], {}, "row 0 is 4"),
        ("accuracy", [0, -1], {}, "row 1 is -1"),
        ("accuracy", [0, 1, 2], {}, r"int64 \[3\], but each of the 2 nodes"),
        ("smooth-l1", [0.5, 0.5], {}, r"\[2, 4\]"),
        ("smooth-l1", [[0] * 4, [0, np.nan, 0, 0]], {}, "row 1 is nan"),
        ("smooth-l1", [[2**53 + 1] * 4] * 2, {}, "too large to convert exactly"),
        ("smooth-l1", [[0] * 4] * 2, {"sigma": 0}, "sigma must be a positive number"),
    ],
)
def test_errors_say_why(client, metric, targets, options, message):
    with pytest.raises(ValueError, match=message):
        client.evaluate(
            "judged", "judged", np.array(targets), metric=metric, nodes=[5, 6], **options
        )
