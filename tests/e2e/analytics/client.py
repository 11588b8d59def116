"""Asks for every name at every scope with Run:ai's own client, and parses each reply with its models.

Usage: client.py URL SECRET NAMES, where NAMES is the output of `gpulse query --list --format json`.
"""

import json
import sys
from datetime import UTC, datetime, timedelta
from functools import partial

from runai import api, models
from runai.api_client import ApiClient
from runai.configuration import Configuration
from runai.exceptions import ApiException

url, secret, names = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
client = ApiClient(Configuration(client_id="gpulse", client_secret=secret, runai_base_url=url))
clusters, pools, nodes = api.ClustersApi(client), api.NodePoolsApi(client), api.NodesApi(client)
workloads, pods = api.WorkloadsApi(client), api.PodsApi(client)
projects, departments = api.ProjectsApi(client), api.DepartmentsApi(client)


def ids(reply, key):
    return {item["name"]: item["id"] for item in reply.data[key]}


cluster = clusters.get_clusters().data[0]["uuid"]
node = ids(nodes.get_nodes(cluster, node_name="big"), "nodes")["big"]
llm = ids(workloads.get_workloads(filter_by=["projectName==language"]), "workloads")["llm"]
pod = ids(pods.get_workload_pods(llm), "pods")["llm-0"]
project = ids(projects.get_projects(), "projects")["vision"]
department = ids(departments.get_departments(), "departments")["research"]
assert ids(pods.list_pods(search="llm"), "pods")["llm-0"] == pod
assert set(ids(pools.get_nodepools(), "nodepools")) == {"serve", "train"}

metrics = {
    "cluster": partial(clusters.get_cluster_metrics, cluster, group_by="Nodepool"),
    "nodepool": partial(pools.get_nodepool_metrics, cluster, "train"),
    "node": partial(nodes.get_node_metrics, node),
    "workload": partial(workloads.get_workload_metrics, llm),
    "pod": partial(pods.get_workload_pod_metrics, llm, pod),
    "project": partial(projects.get_project_metrics, project, nodepool_name="serve"),
    "department": partial(departments.get_department_metrics, department),
}
telemetry = {
    "node": partial(nodes.get_node_telemetry, group_by=["Nodepool", "Node"]),
    "workload": partial(
        workloads.get_workloads_telemetry, group_by=["DepartmentId"], filter_by_phases=[models.Phase("Running")]
    ),
    "project": partial(projects.get_projects_telemetry, department_id=department, group_by=["NodepoolId"]),
    "department": partial(departments.get_departments_telemetry, nodepool_name="serve", group_by=["CLUSTER_ID"]),
}


def offered(scope, is_telemetry):
    return [it["name"] for it in names if scope in it["scopes"] and (it["kind"] == "telemetry") == is_telemetry]


pairs, end = 0, datetime.now(UTC)
period = {"start": end - timedelta(seconds=15), "end": end, "number_of_samples": 4}
for scope, call in metrics.items():
    model = models.GroupedMetricsResponse if scope == "cluster" else models.MetricsResponse
    measurements = model.from_dict(call(metric_type=offered(scope, False), **period).data).measurements
    for measurement in measurements:
        assert measurement.values, (scope, measurement)
        assert all(
            float(it.value) >= 0 and period["start"] - timedelta(seconds=1) < it.timestamp <= end
            for it in measurement.values
        )
        assert scope != "cluster" or measurement.groups[0].key == "Nodepool"
        assert not measurement.type.endswith("PER_GPU") or measurement.labels["gpu"].isdigit()
    assert max(len(measurement.values) for measurement in measurements) == 4
    pairs += len({measurement.type for measurement in measurements})

for scope, call in telemetry.items():
    for name in offered(scope, True):
        reply = models.TelemetryResponse.from_dict(call(telemetry_type=name, cluster_id=cluster).data)
        assert reply.type == name and sum(float(it.value) for it in reply.values) > 0, reply
        assert all(group.value and group.name for it in reply.values for group in it.groups), reply
        pairs += 1

try:
    metrics["node"](metric_type=["TOTAL_GPU"], **period)
    sys.exit("a name of another scope was answered")
except ApiException as error:
    assert models.Error.from_dict(json.loads(error.body)).code == 400
print(pairs, "pairs")
