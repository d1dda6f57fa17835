"""The Kubernetes manifests fit Kubernetes' schema, each other and the server."""

import re
import subprocess

import kubernetes_validate
import pytest
import yaml

from tests.integration.checkout import ROOT
from tests.serving import free_address, serving

FILES = sorted(ROOT.glob("deploy/kubernetes/*.yaml"))
MANIFESTS = {each["kind"]: each for each in (yaml.safe_load(path.read_text()) for path in FILES)}
POD = MANIFESTS["Deployment"]["spec"]["template"]
(CONTAINER,) = POD["spec"]["containers"]
ENV = {entry["name"]: entry["value"] for entry in CONTAINER["env"]}
VERSION = "1.35"


@pytest.mark.parametrize("kind", MANIFESTS)
def test_a_manifest_is_valid_and_a_misspelt_one_is_not(kind):
    manifest = MANIFESTS[kind]
    kubernetes_validate.validate(manifest, VERSION, strict=True)
    misspelt = {**manifest, "spec": {**manifest["spec"], "replcas": 2}}
    with pytest.raises(kubernetes_validate.ValidationError, match="replcas"):
        kubernetes_validate.validate(misspelt, VERSION, strict=True)


def test_the_manifests_select_the_deployments_pods():
    labels = POD["metadata"]["labels"]
    assert MANIFESTS["Service"]["spec"]["selector"] == labels
    for kind in ("Deployment", "PodDisruptionBudget"):
        assert MANIFESTS[kind]["spec"]["selector"]["matchLabels"] == labels
    target = MANIFESTS["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
    assert target["name"] == MANIFESTS["Deployment"]["metadata"]["name"]


def test_the_service_reaches_every_port_that_the_image_opens():
    exposed = re.search(r"^EXPOSE (.*)", (ROOT / "Dockerfile").read_text(), re.M)[1].split()
    numbers = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}
    targets = [port["targetPort"] for port in MANIFESTS["Service"]["spec"]["ports"]]
    assert [str(numbers[name]) for name in targets] == exposed


def test_a_pod_has_time_to_drain():
    drain = int(ENV["TOKENWIRE_DRAIN_DELAY"]) + int(ENV["TOKENWIRE_DRAIN_TIMEOUT"])
    assert drain < POD["spec"]["terminationGracePeriodSeconds"]


def test_the_server_reads_the_pods_environment():
    with serving(env={**ENV, "TOKENWIRE_METRICS_LISTEN": free_address()}) as server:
        server.process.terminate()
        with pytest.raises(subprocess.TimeoutExpired):  # the drain delay
            server.process.wait(int(ENV["TOKENWIRE_DRAIN_DELAY"]) / 2)
        assert server.process.wait(60) == 0
