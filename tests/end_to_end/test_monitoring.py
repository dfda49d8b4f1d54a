"""The metrics, the alerts and the dashboard, before promtool and a real Prometheus."""

import json
import math
import re
import urllib.parse
from pathlib import Path

import numpy as np
import pytest
from tests.end_to_end.example import example
from tests.end_to_end.operating import (
    CHART,
    ROOT,
    connect,
    eventually,
    free_port,
    http,
    outcome,
    read_yaml,
    run,
    running,
    tool,
)

import tilegraph

ALERTS = CHART / "monitoring" / "alerts.yaml"
ALERT_TESTS = Path(__file__).with_name("alerts_test.yaml")


@pytest.fixture(scope="module")
def busy(start_module_server, device):
    """A server, and a function that sends it one request of each kind."""
    server = start_module_server(device=device)
    example().load(server.run)
    with tilegraph.Client(server.address) as client:

        def send():
            client.spmm("g", np.ones((example().nodes, 4), np.float32))
            client.infer("gcn", nodes=[3])
            client.infer("gcn", nodes=[3], bypass_cache=True)

        send()
        yield server, send


def samples(server):
    lines = (line.rpartition(" ") for line in server.metrics().splitlines() if line[0] != "#")
    return {series: float(value) for series, _, value in lines}


def names_in(text):
    return {re.sub("_(sum|count|bucket)$", "", name) for name in re.findall(r"tilegraph_\w+", text)}


def test_each_request_is_counted_once(busy):
    server, send = busy
    before = samples(server)
    send()
    server.run("graph", "info", "absent", expect=1)
    growth = {series: value - before.get(series, 0) for series, value in samples(server).items()}
    assert growth['tilegraph_requests_total{code="OK",method="Infer"}'] == 2
    assert growth['tilegraph_requests_total{code="NOT_FOUND",method="DescribeGraph"}'] == 1
    assert growth['tilegraph_request_duration_seconds_count{method="Spmm"}'] == 1
    for stage in ("queue", "transfer", "compute"):
        labels = f'{{operation="spmm",stage="{stage}"}}'
        assert growth[f"tilegraph_stage_duration_seconds_count{labels}"] == 1


def test_callers_cannot_make_series_that_last(busy):
    server, _ = busy
    server.run("graph", "load", "passing", *example().graph)
    assert samples(server)['tilegraph_graph_entries{graph="passing"}'] == example().data.num_edges
    server.run("graph", "drop", "passing")
    server.run("infer", "passing", "passing", expect=1)
    with connect(server.address) as channel:
        assert outcome(channel, "/passing.Service/passing") == "UNIMPLEMENTED"
    assert "passing" not in server.metrics()


def test_promtool_accepts_the_metrics(busy):
    run("promtool", "check", "metrics", input=busy[0].metrics())


def test_the_docs_list_the_metrics_and_the_alerts_use_no_others(busy):
    exported = names_in(busy[0].metrics())
    assert exported == names_in((ROOT / "docs" / "operations.md").read_text())
    assert names_in(ALERTS.read_text()) <= exported


def test_every_alert_passes_its_unit_test():
    run("promtool", "test", "rules", ALERT_TESTS)
    tested = set(re.findall(r"alertname: (\w+)", ALERT_TESTS.read_text()))
    assert tested == set(re.findall(r"alert: (\w+)", ALERTS.read_text()))


def test_the_dashboard_and_the_autoscaler_get_data_from_prometheus(busy, tmp_path):
    server, send = busy
    # The labels that the chart's ServiceMonitor gives.
    labels = {"namespace": "graphs", "service": "tilegraph-pods", "pod": "tilegraph-0"}
    target = {"targets": [server.metrics_address], "labels": labels}
    config = {
        "global": {"scrape_interval": "500ms"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "tilegraph", "static_configs": [target]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = [tool("prometheus"), f"--web.listen-address={address}"]

    dashboard = json.loads((CHART / "monitoring" / "dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    [adapter] = read_yaml((ROOT / "deploy" / "prometheus-adapter.yaml").read_text())
    queries += [rule["metricsQuery"] for rule in adapter["rules"]["custom"]]
    variables = {
        "$namespace": labels["namespace"],
        "$service": labels["service"],
        "$__rate_interval": "1m",
        "<<.GroupBy>>": "pod",
        "<<.LabelMatchers>>": 'namespace="graphs",pod="tilegraph-0"',
    }

    def has_data(query):
        for name, value in variables.items():
            query = query.replace(name, value)
        status, body = http(f"http://{address}/api/v1/query?query={urllib.parse.quote(query)}")
        assert status != 400, body
        results = json.loads(body)["data"]["result"] if status == 200 else []
        return any(math.isfinite(float(result["value"][1])) for result in results)

    with running(command, tmp_path / "prometheus.log", cwd=tmp_path):
        for query in queries:
            eventually(lambda query=query: send() or has_data(query), what=query)
