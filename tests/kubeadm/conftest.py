"""`./dev test kubeadm` runs each of these files inside a new cluster of tools/kubeadm-cluster."""

import pytest

from harness.cluster import tool
from harness.guide import Reader
from harness.kubeadm import WORKERS, KubeadmCluster


@pytest.fixture(scope="session")
def running_cluster():
    return KubeadmCluster()


@pytest.fixture
def cluster(running_cluster):
    yield running_cluster
    running_cluster.print_state()
    tool("kubectl", "delete", "deployments,statefulsets,pods", "--all", "--cascade=foreground")
    tool("kubectl", "uncordon", "control-plane", *WORKERS)


@pytest.fixture(scope="session")
def reader(running_cluster, tmp_path_factory):
    return Reader(
        tmp_path_factory.mktemp("reader"), REGISTRY=running_cluster.registry, NODE=" ".join(WORKERS)
    )
