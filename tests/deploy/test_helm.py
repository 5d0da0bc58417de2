import json
import tomllib

import kubernetes_validate
import pytest
import yaml

from tests.deploy.files import DEPLOY, RULES_FILE, attempt, check_config, dashboards, output
from tests.support.programs import ROOT

CHART = DEPLOY / "helm" / "tokenweir"
IMAGE = ("--set", "image.repository=registry.example/tokenweir")
SECRET = {
    "HISTORY_URL": "postgresql://tw:pw@db/tw",
    "REDIS_URL": "redis://:p%40ss@redis:6379/0",
    "TOKENWEIR_ADMIN_TOKEN": "token",
    "KEY": "tw-key-0123",
}
CONFIG = """\
upstreams:
  second-by-name: {api: openai, base_url: "https://llm.example/v1"}
  first-by-name: {api: openai, base_url: "https://other.example/v1"}
teams:
  search: {keys: ["${KEY}"], budgets: [{tokens: 20000000, per: day}]}"""
MEMORY_METRIC = {
    "type": "Resource",
    "resource": {"name": "memory", "target": {"type": "AverageValue", "averageValue": "1Gi"}},
}
EVERYTHING = {
    "config": CONFIG,
    "workers": 2,
    "drainSeconds": 600,
    "onStoreFailure": "allow",
    "image": {"tag": "1", "pullSecrets": [{"name": "registry"}]},
    "spool": {"persistent": True, "storageClass": "fast"},
    "history": {"postgres": True, "keepDays": 90},
    "service": {"type": "LoadBalancer", "annotations": {"a": "b"}},
    "serviceMonitor": {"enabled": True, "labels": {"release": "monitoring"}},
    "prometheusRule": {"enabled": True, "labels": {"release": "monitoring"}},
    "dashboards": {"enabled": True},
    "env": [{"name": "HF_HUB_OFFLINE", "value": "1"}],
    "volumes": [{"name": "ca", "secret": {"secretName": "ca"}}],
    "volumeMounts": [{"name": "ca", "mountPath": "/etc/ca"}],
    "podAnnotations": {"a": "b"},
    "podLabels": {"azure.workload.identity/use": "true"},
    "serviceAccount": {"create": True, "annotations": {"azure.workload.identity/client-id": "0000"}},
    "ingress": {
        "enabled": True,
        "className": "nginx",
        "hosts": ["llm.example", "*.llm.example"],
        "tls": [{"secretName": "llm-tls", "hosts": ["llm.example"]}],
        "annotations": {"nginx.ingress.kubernetes.io/proxy-buffering": "off"},
    },
    "autoscaling": {"enabled": True, "maxReplicas": 4, "metrics": [MEMORY_METRIC]},
    "nodeSelector": {"pool": "edge"},
    "tolerations": [{"key": "edge", "operator": "Exists"}],
}


class Release:
    def __init__(self, values):
        text = output("helm", "template", "llm", CHART, *IMAGE, "-f", "-", input=json.dumps(values))
        self.objects = list(filter(None, yaml.safe_load_all(text)))
        (self.workload,) = self.all("Deployment") + self.all("StatefulSet")
        self.pod = self.workload["spec"]["template"]
        (self.container,) = self.pod["spec"]["containers"]
        self.files = {name: text for each in self.all("ConfigMap") for name, text in each["data"].items()}
        self.config = yaml.safe_load(self.files["tokenweir.yaml"])

    def all(self, kind):
        return [each for each in self.objects if each["kind"] == kind]


@pytest.fixture(scope="module")
def default():
    return Release({})


@pytest.fixture(scope="module")
def full():
    return Release(EVERYTHING)


@pytest.fixture(params=["default", "full"])
def release(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["default", "full"])
def test_the_chart_lints(values):
    assert "0 chart(s) failed" in output(
        "helm", "lint", "--strict", CHART, *IMAGE, "-f", "-", input=json.dumps(values)
    )


@pytest.mark.parametrize(("name", "version"), [("default", "1.37"), ("full", "1.25")])
def test_objects_match_the_kubernetes_schemas(request, name, version):
    objects = request.getfixturevalue(name).objects
    built_in = [each for each in objects if not each["apiVersion"].startswith("monitoring.coreos.com/")]
    assert {kubernetes_validate.validate(each, version, strict=True) for each in built_in} == {version}


@pytest.mark.parametrize(("is_shared", "warned_of"), [(False, ["history.url"]), (True, [])])
def test_the_default_configuration_is_valid(tmp_path, is_shared, warned_of):
    release = Release({"history": {"postgres": is_shared}})
    (tmp_path / "tokenweir.yaml").write_text(release.files["tokenweir.yaml"])
    warnings = check_config(tmp_path / "tokenweir.yaml", SECRET)["warnings"]
    assert [warning.partition(":")[0] for warning in warnings] == warned_of


def test_a_given_configuration_is_valid_and_keeps_its_order(full, tmp_path):
    (tmp_path / "tokenweir.yaml").write_text(full.files["tokenweir.yaml"])
    assert check_config(tmp_path / "tokenweir.yaml", SECRET)["upstreams"] == [
        "second-by-name",
        "first-by-name",
    ]


def test_secrets_come_by_reference(release):
    assert not release.all("Secret")
    assert release.container["envFrom"] == [{"secretRef": {"name": "tokenweir"}}]
    assert release.config["store"]["url"] == "${REDIS_URL}"
    assert release.config["admin"]["token"] == "${TOKENWEIR_ADMIN_TOKEN}"


def test_the_history_is_shared_or_leaves_room_for_the_spool(default, full):
    assert full.config["history"] == {"url": "${HISTORY_URL}", "keep_days": 90}
    assert default.config["history"] == {"keep_days": 30, "max_bytes": "256MB"}


@pytest.mark.parametrize(
    ("values", "history"),
    [
        ({"history": {"enabled": False}}, {"enabled": False}),
        ({"history": None}, {"keep_days": 30, "max_bytes": "256MB"}),
        ({"config": "history: {keep_days: 7}"}, {"keep_days": 7}),
    ],
    ids=["off", "values of an older release", "in config"],
)
def test_other_ways_to_set_the_history(values, history):
    assert Release(values).config["history"] == history


def test_the_grace_period_outlasts_the_drain(release):
    _, pause = release.container["lifecycle"]["preStop"]["exec"]["command"]
    needed = int(pause) + release.config["listen"]["drain_seconds"] + 10  # what a pool allows its workers
    assert release.pod["spec"]["terminationGracePeriodSeconds"] > needed


def test_pods_stay_ready_without_the_store_only_if_they_can_serve(release):
    path = release.container["readinessProbe"]["httpGet"]["path"]
    assert (release.config["store"]["on_failure"], path) in {("refuse", "/readyz"), ("allow", "/healthz")}
    assert release.container["livenessProbe"]["httpGet"]["path"] == "/healthz"


def test_all_that_the_proxy_writes_is_on_a_volume(release):
    claims = [claim["metadata"] for claim in release.workload["spec"].get("volumeClaimTemplates", [])]
    mounts = release.container["volumeMounts"]
    assert sorted(m["name"] for m in mounts) == sorted(
        v["name"] for v in release.pod["spec"]["volumes"] + claims
    )
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    hub_cache = dockerfile.partition("HF_HOME=")[2].split()[0]
    spool = release.config["store"]["spool_dir"].removesuffix("/spool")
    assert {spool, hub_cache, "/tmp"} <= {m["mountPath"] for m in mounts if not m.get("readOnly")}
    assert "\nUSER {runAsUser}:{fsGroup}\n".format(**release.pod["spec"]["securityContext"]) in dockerfile


def test_only_the_admin_service_is_scraped_and_no_load_balancer_has_it(full):
    proxy, admin = sorted(full.all("Service"), key=lambda service: service["metadata"]["name"])
    assert [port["targetPort"] for port in proxy["spec"]["ports"]] == ["proxy"]
    assert (proxy["spec"]["type"], admin["spec"].get("type")) == ("LoadBalancer", None)
    (monitor,) = full.all("ServiceMonitor")
    wanted = monitor["spec"]["selector"]["matchLabels"].items()
    assert [each for each in (proxy, admin) if wanted <= each["metadata"]["labels"].items()] == [admin]
    assert monitor["spec"]["endpoints"][0]["port"] == admin["spec"]["ports"][0]["name"]


def test_selectors_find_the_pods(release):
    (budget,) = release.all("PodDisruptionBudget")
    selectors = [
        budget["spec"]["selector"]["matchLabels"],
        *(s["spec"]["selector"] for s in release.all("Service")),
    ]
    assert [each.items() <= release.pod["metadata"]["labels"].items() for each in selectors] == [True] * 3


@pytest.mark.parametrize(
    "values",
    [{}, dict.fromkeys(("serviceAccount", "ingress", "autoscaling", "podLabels"))],
    ids=["default", "absent"],
)
def test_there_is_no_account_ingress_or_autoscaler_unless_asked_for(values):
    release = Release(values)
    assert {each["kind"] for each in release.objects} == {
        "ConfigMap",
        "Deployment",
        "PodDisruptionBudget",
        "Service",
    }
    assert release.workload["spec"]["replicas"] == 2
    assert "serviceAccountName" not in release.pod["spec"]
    assert release.pod["spec"]["automountServiceAccountToken"] is False


def test_pods_run_as_the_created_account_without_an_api_token(full):
    (account,) = full.all("ServiceAccount")
    assert account["metadata"]["annotations"] == EVERYTHING["serviceAccount"]["annotations"]
    assert full.pod["spec"]["serviceAccountName"] == account["metadata"]["name"] == "llm-tokenweir"
    assert full.pod["spec"]["automountServiceAccountToken"] is False


def test_an_existing_account_is_named_and_not_created():
    release = Release({"serviceAccount": {"name": "bedrock", "automountToken": True}})
    assert not release.all("ServiceAccount")
    assert release.pod["spec"]["serviceAccountName"] == "bedrock"
    assert release.pod["spec"]["automountServiceAccountToken"] is True


def test_pod_labels_stay_out_of_the_selector(full, default):
    assert full.pod["metadata"]["labels"] == default.pod["metadata"]["labels"] | EVERYTHING["podLabels"]
    assert full.workload["spec"]["selector"] == default.workload["spec"]["selector"]


def test_the_ingress_leads_to_the_proxy_port_only(full):
    (ingress,) = full.all("Ingress")
    spec, asked = ingress["spec"], EVERYTHING["ingress"]
    assert (spec["ingressClassName"], spec["tls"]) == (asked["className"], asked["tls"])
    assert ingress["metadata"]["annotations"] == asked["annotations"]
    target_ports = {
        (service["metadata"]["name"], port["name"]): port["targetPort"]
        for service in full.all("Service")
        for port in service["spec"]["ports"]
    }
    backends = [
        (rule["host"], path["backend"]["service"]) for rule in spec["rules"] for path in rule["http"]["paths"]
    ]
    reached = [(host, target_ports[service["name"], service["port"]["name"]]) for host, service in backends]
    assert reached == [(host, "proxy") for host in asked["hosts"]]


@pytest.mark.parametrize("persistent", [False, True])
def test_the_autoscaler_alone_sets_the_number_of_pods(persistent):
    release = Release({"autoscaling": EVERYTHING["autoscaling"], "spool": {"persistent": persistent}})
    (spec,) = (each["spec"] for each in release.all("HorizontalPodAutoscaler"))
    target, workload = spec["scaleTargetRef"], release.workload
    assert (target["kind"], target["name"]) == (workload["kind"], workload["metadata"]["name"])
    assert "replicas" not in workload["spec"]
    assert [metric["resource"]["name"] for metric in spec["metrics"]] == ["cpu", "memory"]
    (budget,) = release.all("PodDisruptionBudget")
    assert (budget["spec"]["maxUnavailable"], spec["minReplicas"], spec["maxReplicas"]) == (1, 2, 4)


def test_the_image_has_every_clouds_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    installed = (DEPLOY / "Dockerfile").read_text().partition("'.[")[2].partition("]")[0].split(",")
    assert {"aws", "google", "azure"} <= set(installed) <= set(extras)


def test_the_chart_carries_the_rules_and_dashboards(full):
    assert full.all("PrometheusRule")[0]["spec"] == yaml.safe_load(RULES_FILE.read_text())
    assert [json.loads(full.files[f"{board['uid']}.json"]) for board in dashboards()] == dashboards()


def test_a_new_configuration_rolls_the_pods(default):
    assert Release({"config": CONFIG}).pod["metadata"] != default.pod["metadata"]


def test_the_default_tag_is_the_version_of_the_package(default):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert default.container["image"] == f"registry.example/tokenweir:{version}"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": {"repository": ""}}, "Set image.repository"),
        ({"config": "listen: {drain_seconds: 900}"}, "Remove listen from config"),
        ({"config": {"teams": {}}}, "config"),
        ({"onStoreFailure": "alow"}, "onStoreFailure"),
        ({"config": "history: {keep_days: 7}", "history": {"postgres": True}}, "Remove history from config"),
        ({"replicaCount": 3}, "replicaCount"),
        ({"podLabels": {"app.kubernetes.io/name": "x"}}, "Remove app.kubernetes.io/name from podLabels"),
        ({"podLabels": {"azure.workload.identity/use": True}}, "podLabels"),
        ({"serviceAccount": {"name": "own", "annotations": {"a": "b"}}}, "needs serviceAccount.create"),
        ({"ingress": {"enabled": True}}, "Set ingress.hosts"),
        ({"ingress": {"host": "llm.example"}}, "host"),
        ({"autoscaling": {"enabled": True, "minReplicas": 11}}, "minReplicas is above"),
        ({"autoscaling": {"enabled": True, "targetCPUUtilizationPercentage": 0}}, "or autoscaling.metrics"),
    ],
)
def test_wrong_values_are_refused(values, message):
    values = {"image": {"repository": "tokenweir"}} | values
    result = attempt("helm", "template", "llm", CHART, "-f", "-", input=json.dumps(values))
    assert result.returncode != 0
    assert message in result.stderr
