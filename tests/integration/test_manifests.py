"""The Kubernetes manifests fit Kubernetes' schema, each other and the server."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait

import kubernetes_validate
import pytest
import yaml

from tests.integration.checkout import ROOT
from tests.server.support import single
from tests.serving import free_address, metric, serving
from tests.web import RPC, ask
from tokenwire.v1 import tokenizer_pb2 as pb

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
    assert int(ENV["TOKENWIRE_DRAIN_TIMEOUT"]) >= 600, "a generation may be silent for this long"


def test_the_server_reads_the_pods_environment():
    with serving(env={**ENV, "TOKENWIRE_METRICS_LISTEN": free_address()}) as server:
        server.process.terminate()
        with pytest.raises(subprocess.TimeoutExpired):  # the drain delay
            server.process.wait(int(ENV["TOKENWIRE_DRAIN_DELAY"]) / 2)
        # An idle server does not wait for the drain timeout.
        assert server.process.wait(60) == 0


def test_the_probes_watch_both_ports():
    ports = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}
    assert CONTAINER["livenessProbe"]["grpc"]["port"] == ports["grpc"]
    with serving(http=True, env={"TOKENWIRE_TOKEN": "a probe has none"}) as server:
        for probe in "startupProbe", "readinessProbe":
            assert CONTAINER[probe]["httpGet"]["port"] == "http"
            assert ask(server.address, CONTAINER[probe]["httpGet"]["path"]).status == 200


def test_eight_of_the_largest_requests_leave_a_pod_a_third_of_its_memory():
    """The text is one word with a token for each byte, which is among the worst for memory."""
    limits, metrics, size = CONTAINER["resources"]["limits"], free_address(), 31 * 2**20
    request = single("\1\2" * (size // 2)).SerializeToString()

    def count_ids():
        reply = ask(server.address, RPC + "Encode", request, content_type="application/proto")
        return len(pb.EncodeResponse.FromString(reply.body).encoding.ids)

    with (
        serving("--metrics-listen", metrics, workers=limits["cpu"], http=True) as server,
        ThreadPoolExecutor(8) as threads,
    ):
        calls, peak = [threads.submit(count_ids) for _ in range(8)], 0
        while wait(calls, timeout=0.05).not_done:
            peak = max(peak, metric(metrics, "process_resident_memory_bytes"))
    assert [call.result() for call in calls] == [size] * 8
    assert 8 * size < peak < int(limits["memory"].removesuffix("Gi")) * 2**30 * 2 / 3
