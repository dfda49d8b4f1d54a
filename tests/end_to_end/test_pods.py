"""Real servers, started as a kubelet would start the chart's pods."""

import contextlib
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tests.end_to_end.example import example
from tests.end_to_end.operating import (
    ACCESS,
    CHANGER,
    READER,
    Authority,
    eventually,
    free_port,
    http,
    render,
    running,
)

import tilegraph


class Node:
    """Holds the secrets and the claims that the chart's values name by default."""

    def __init__(self, folder, bin_dir, cleanup):
        self.folder, self.bin_dir, self.cleanup = folder, bin_dir, cleanup
        self.authority = Authority(folder / "authority")
        certificate, key = self.authority.issue("tilegraph")
        self.secrets = {
            "tilegraph-tls": {
                "tls.crt": certificate.read_text(),
                "tls.key": key.read_text(),
                "ca.crt": self.authority.certificate.read_text(),
            },
            "tilegraph-access": {"access": ACCESS},
            "tilegraph-load-test": {"token": READER},
        }
        self.repository = folder / "tilegraph-repository"

    def client(self, pods, token=READER):
        addresses = [pod.address for pod in pods]
        client = tilegraph.Client(
            addresses, token=token, tls=tilegraph.Tls(self.authority.certificate)
        )
        return self.cleanup.enter_context(client)

    def command_flags(self, pods, token=READER):
        (self.folder / token).write_text(token)
        return [
            "--server=" + ",".join(pod.address for pod in pods),
            f"--tls-ca={self.authority.certificate}",
            f"--token-file={self.folder / token}",
        ]


class Pod:
    """A rendered pod. Its values put it on loopback, and its mount points lie under a folder."""

    def __init__(self, node, *settings, kinds=("Deployment", "StatefulSet"), port=None):
        self.node, self.port = node, port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        ports = (
            f"listen.host=127.0.0.1,listen.grpcPort={self.port},listen.metricsPort={free_port()}"
        )
        [workload] = (item for item in render("gpus=0", ports, *settings) if item["kind"] in kinds)
        self.spec = workload["spec"]["template"]["spec"]
        self.container = self.spec["containers"][0]
        self.root = node.folder / f"{workload['kind']}-{self.port}"
        self.log = self.root.with_suffix(".log")

        claims = workload["spec"].get("volumeClaimTemplates", [])
        volumes = {each["name"]: each for each in self.spec["volumes"]}
        volumes |= {claim["metadata"]["name"]: {} for claim in claims}
        for mount in self.container["volumeMounts"]:
            self._mount(volumes[mount["name"]], self.root / mount["mountPath"].lstrip("/"))

    def _mount(self, volume, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if claim := volume.get("persistentVolumeClaim"):
            path.symlink_to(self.node.folder / claim["claimName"])
            return
        path.mkdir()
        if secret := volume.get("secret"):
            data = self.node.secrets[secret["secretName"]]
            for item in secret.get("items", [{"key": key, "path": key} for key in data]):
                (path / item["path"]).write_text(data[item["key"]])

    def launch(self, container):
        def local(text):
            name, equals, path = text.rpartition("=")
            if path.startswith("/"):
                assert any(path.startswith(each["mountPath"]) for each in container["volumeMounts"])
                return f"{name}{equals}{self.root}{path}"
            return text.replace("test-tilegraph-pods:", "127.0.0.1:")

        command = [self.node.bin_dir / container["command"][0], *map(local, container["args"])]
        environment = {each["name"]: local(each["value"]) for each in container["env"]}
        self.log.write_text("")
        return self.node.cleanup.enter_context(running(command, self.log, env=environment))

    def probe(self, kind):
        get = self.container[f"{kind}Probe"]["httpGet"]
        ports = {each["name"]: each["containerPort"] for each in self.container["ports"]}
        return http(f"http://127.0.0.1:{ports[get['port']]}{get['path']}")[0] == 200

    def start(self):
        self.process = self.launch(self.container)
        for kind in ("startup", "readiness", "liveness"):
            eventually(lambda kind=kind: self.process.poll() is not None or self.probe(kind))
        assert self.process.poll() is None, self.log.read_text()
        return self

    def delete(self):
        self.process.terminate()
        assert self.process.wait(self.spec["terminationGracePeriodSeconds"]) == 0


@pytest.fixture
def node(tmp_path, bin_dir):
    with contextlib.ExitStack() as cleanup:
        yield Node(tmp_path, bin_dir, cleanup)


def test_the_writable_pod_serves_and_keeps_its_graphs(node, command, device):
    settings = ["drain.delaySeconds=0", "security.clientCertificates=true"]
    pod = Pod(node, *settings, f"gpus={int(device != 'cpu')}").start()
    example().load(command, *node.command_flags([pod], CHANGER))
    pod.delete()
    assert example().matches(node.client([pod.start()]).infer("gcn", nodes=[3, 17]), [3, 17])


def test_a_replica_refuses_changes_and_passes_the_load_test(node, command):
    example().publish(command, node.repository)
    pod = Pod(node, "mode=replicas", "repository.writer=writer.example:8001").start()
    for change in (["graph", "drop", "g"], ["graph", "load", "new", *example().graph]):
        refusal = command(*node.command_flags([pod], CHANGER), *change, expect=1).stderr
        assert "read-only" in refusal and "writer.example:8001" in refusal

    load = "loadTest.enabled=true,loadTest.args={g,--model=gcn,--requests=100,--warmup=0,--json}"
    job = Pod(node, load, kinds=["Job"], port=pod.port)
    for container in job.spec["initContainers"] + job.spec["containers"]:
        assert job.launch(container).wait(120) == 0, job.log.read_text()
    assert json.loads(job.log.read_text())["queries"]["count"] == 100


def test_an_open_pod_needs_no_secrets(node):
    node.secrets.clear()
    pod = Pod(node, "security.insecureOpen=true").start()
    assert "--insecure-open" in pod.container["args"]
    with tilegraph.Client(pod.address) as client:
        assert client.status().durable


def test_three_replicas_ride_out_a_rollout_a_kill_and_a_new_model(node, command):
    example().publish(command, node.repository)
    settings = ["mode=replicas", "drain.delaySeconds=1", "maxConnectionAgeSeconds=1"]
    pods = [Pod(node, *settings).start() for _ in range(3)]
    versions, finished = [], threading.Event()

    def query(seed):
        client, random = node.client(pods), np.random.default_rng(seed)
        while not finished.wait(0.01):
            nodes = random.integers(example().nodes, size=3)
            output = client.infer("gcn", nodes=nodes)
            versions.append(tilegraph.last_trace().model_version)
            assert example().matches(output, nodes, versions[-1])

    def wait_for_traffic(condition):
        eventually(lambda: condition() or any(thread.done() for thread in threads))

    def has_answered(pod):
        port = pod.container["ports"][1]["containerPort"]
        return 'code="OK",method="Infer"' in http(f"http://127.0.0.1:{port}/metrics")[1]

    # The Python client checks its answers, and the command's load test counts its failures.
    load = ["load-test", "g", "--model=gcn", "--rate=100", "--duration=600", "--json"]
    load_log = node.folder / "load-test.log"
    program = [node.bin_dir / "tilegraph", *node.command_flags(pods), *load]
    load_test = node.cleanup.enter_context(running(program, load_log))
    with ThreadPoolExecutor() as pool:
        threads = [pool.submit(query, seed) for seed in range(3)]
        try:
            wait_for_traffic(lambda: all(map(has_answered, pods)))
            for pod in pods:
                pod.delete()
                pod.start()
                wait_for_traffic(lambda pod=pod: has_answered(pod))
            pods[0].process.kill()
            command("publish", "model", node.repository, "gcn", example().models[1], "--graph=g")
            wait_for_traffic(lambda: versions[-50:] == [2] * 50)
        finally:
            finished.set()
    for thread in threads:
        thread.result()
    assert set(versions) == {1, 2}

    load_test.send_signal(signal.SIGINT)
    load_test.wait(120)
    report = json.loads(load_log.read_text())
    assert report["requests"] > 0 and report["failed"] == 0, report
