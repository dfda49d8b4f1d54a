"""The image's recipe and the chart, before the linters and a real Kubernetes API server."""

import contextlib
import json
import re
import ssl
import urllib.request

import pytest
from tests.end_to_end.operating import (
    CHART,
    ROOT,
    Authority,
    eventually,
    free_port,
    http,
    render,
    run,
    running,
    tool,
)

EXTRAS = [
    "loadTest.enabled=true",
    "loadTest.args={cora,--clients,4}",
    "monitoring.serviceMonitor=true",
    "monitoring.alerts=true",
    "monitoring.dashboard=true",
    "monitoring.labels.release=prometheus",
]
SHAPES = {
    "plain": [],
    "writable": [
        *EXTRAS,
        "security.clientCertificates=true",
        "persistence.storageClass=fast",
        r"resources.limits.cpu=6,resources.limits.nvidia\.com/gpu=1",
        "nodeSelector.pool=gpu",
        "tolerations[0].operator=Exists",
        "image.pullSecrets[0].name=registry",
        "extraArgs={--max-width=4096}",
        "env[0].name=GRPC_VERBOSITY,env[0].value=ERROR",
    ],
    "replicas": [*EXTRAS, "mode=replicas", "replicaCount=3", "gpus=2", "repository.writer=w:8001"],
    "autoscaled": [
        "mode=replicas",
        "autoscaling.enabled=true",
        "repository.volume.csi.driver=b.io",
    ],
    "open-with-the-longest-release-name-that-helm-accepts": [
        *EXTRAS,
        "mode=replicas",
        "gpus=0",
        "resources=null",
        "security.insecureOpen=true",
        "networkPolicy.enabled=false",
        "disruptionBudget.enabled=false",
    ],
}


class Cluster:
    """etcd and kube-apiserver on loopback. With no kubelet and no controllers, nothing runs."""

    def __init__(self, folder, cleanup):
        authority = Authority(folder)
        certificate, key = authority.issue("apiserver")
        (folder / "tokens").write_text("admin,admin,1,system:masters\n")
        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        port = free_port()
        flags = {
            "etcd": {
                "listen-client-urls": etcd,
                "advertise-client-urls": etcd,
                "listen-peer-urls": peer,
                "initial-advertise-peer-urls": peer,
                "initial-cluster": f"default={peer}",
            },
            "kube-apiserver": {
                "etcd-servers": etcd,
                "bind-address": "127.0.0.1",
                "advertise-address": "127.0.0.1",
                "endpoint-reconciler-type": "none",
                "secure-port": port,
                "tls-cert-file": certificate,
                "tls-private-key-file": key,
                "token-auth-file": folder / "tokens",
                "service-account-issuer": "test",
                "service-account-key-file": certificate,
                "service-account-signing-key-file": key,
                "service-cluster-ip-range": "10.0.0.0/24",
                "allow-privileged": "true",  # so that only the namespace's level refuses it
            },
        }
        for program, values in flags.items():
            command = [tool(program), *(f"--{flag}={value}" for flag, value in values.items())]
            log = folder / f"{program}.log"
            process = cleanup.enter_context(running(command, log, cwd=folder))

        self.url = f"https://127.0.0.1:{port}"
        self._tls = ssl.create_default_context(cafile=authority.certificate)
        self._helm_flags = [
            "--kubeconfig=/dev/null",
            f"--kube-apiserver={self.url}",
            f"--kube-ca-file={authority.certificate}",
            "--kube-token=admin",
        ]
        eventually(lambda: process.poll() is not None or self.call("/readyz")[0] == 200)
        assert process.poll() is None, log.read_text()

    def call(self, path, body=None):
        headers = {"Authorization": "Bearer admin", "Content-Type": "application/json"}
        data = body and json.dumps(body).encode()
        return http(urllib.request.Request(self.url + path, data, headers), self._tls)

    def create(self, path, body):
        status, answer = self.call(f"{path}?fieldValidation=Strict", body)
        assert status == 201, answer

    def helm(self, *arguments):
        return run("helm", *arguments, *self._helm_flags)

    def add_restricted_namespace(self, name):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.create("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        self.create(f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})

    def add_operator_kind(self, kind):
        """Stands in for one of the Prometheus Operator's definitions, without its schema."""
        group, plural = "monitoring.coreos.com", f"{kind.lower()}s"
        anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
        spec["versions"] = [version | {"schema": {"openAPIV3Schema": anything}}]
        definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
        self.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        eventually(lambda: plural in self.call(f"/apis/{group}/v1")[1])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.ExitStack() as cleanup:
        cluster = Cluster(tmp_path_factory.mktemp("cluster"), cleanup)
        cluster.add_operator_kind("ServiceMonitor")
        cluster.add_operator_kind("PrometheusRule")
        yield cluster


def pod_of(workload):
    """The Pod that the workload's controller would make."""
    spec = workload["spec"]
    pod = spec["template"]
    pod["metadata"]["name"] = workload["kind"].lower()
    for claim in spec.get("volumeClaimTemplates", []):
        name = claim["metadata"]["name"]
        pod["spec"]["volumes"].append({"name": name, "persistentVolumeClaim": {"claimName": name}})
    return pod


@pytest.mark.parametrize("shape", SHAPES)
def test_the_api_server_accepts_each_shape_and_its_pods(cluster, shape):
    settings = [f"--set={setting}" for setting in SHAPES[shape]]
    run("helm", "lint", "--strict", CHART, *settings)
    cluster.add_restricted_namespace(shape)
    # Helm applies on the server's side, which refuses fields that a kind does not have.
    cluster.helm("install", shape, CHART, f"--namespace={shape}", "--server-side", *settings)

    workloads = [item for item in render(*SHAPES[shape]) if "template" in item.get("spec", {})]
    assert len(workloads) == 1 + ("loadTest.enabled=true" in SHAPES[shape])
    for workload in workloads:
        cluster.create(f"/api/v1/namespaces/{shape}/pods", pod_of(workload))


def test_the_restricted_level_rejects_a_privileged_pod(cluster):
    cluster.add_restricted_namespace("privileged")
    pod = pod_of(next(item for item in render() if item["kind"] == "StatefulSet"))
    pod["spec"]["containers"][0]["securityContext"] = {"privileged": True}
    status, answer = cluster.call("/api/v1/namespaces/privileged/pods", pod)
    assert status == 403 and "violates PodSecurity" in answer


def test_an_upgrade_changes_no_field_that_is_fixed(cluster):
    cluster.add_restricted_namespace("upgrade")
    release = ["upgrade", "--install", "r", CHART, "--namespace=upgrade"]
    release += [f"--set={setting}" for setting in EXTRAS]
    cluster.helm(*release)
    cluster.helm(*release, "--set=image.tag=next")
    assert "tilegraph:next" in cluster.call("/apis/apps/v1/namespaces/upgrade/statefulsets")[1]


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("replicaCount=2", "would drift apart"),
        ("autoscaling.enabled=true", "would drift apart"),
        (r"resources.limits.nvidia\.com/gpu=2", "another number of GPUs"),
        ("mode=replica", "must be one of 'writable', 'replicas'"),
        ("security.insecure=true", "'insecure' not allowed"),
        ("loadTest.enabled=true", "loadTest.args must name a graph"),
    ],
)
def test_the_chart_refuses(setting, complaint):
    assert complaint in run("helm", "template", CHART, f"--set={setting}", succeeds=False)


def test_a_network_policy_without_peers_admits_no_stranger():
    objects = render("networkPolicy.clients=null", "networkPolicy.scrapers=null")
    [rule] = next(item for item in objects if item["kind"] == "NetworkPolicy")["spec"]["ingress"]
    assert [list(peer["podSelector"]) for peer in rule["from"]] == [["matchLabels"]]


def test_the_chart_is_of_this_release(command):
    version = command("--version").stdout.split()[-1]
    [server] = (item for item in render() if item["kind"] == "StatefulSet")
    assert server["spec"]["template"]["spec"]["containers"][0]["image"] == f"tilegraph:{version}"


def test_the_dockerfile_is_clean_and_runs_scripts_that_exist():
    run("hadolint", "--failure-threshold=style", ROOT / "Dockerfile")
    scripts = re.findall(r"scripts/\S+", (ROOT / "Dockerfile").read_text())
    assert scripts and all((ROOT / script).is_file() for script in scripts)
