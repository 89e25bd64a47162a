import sys

import numpy as np
import psutil
import pytest
from synthetic import function

from vulnscan.errors import VulnscanError
from vulnscan.inference.model.extraction_config import ExtractionConfig
from vulnscan.inference.model.extractor import Extractor
from vulnscan.training.activations.extraction import Extraction


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Ray's switch for binding to loopback only
    ray = pytest.importorskip("ray", reason="Ray has no build for Python 3.15")
    context = ray.init(num_cpus=2, include_dashboard=False, object_store_memory=2 * 10**8, log_to_driver=False)
    assert context.address_info["node_ip_address"] == "127.0.0.1"
    yield context.address_info["address"]
    ray.shutdown()


def test_extraction_completes_after_a_worker_is_killed(cluster, tiny_model, monkeypatch):
    extraction_config = ExtractionConfig(str(tiny_model), None, (1, 2), "raw", "lines", 128)
    texts = [function(number, number % 2) for number in range(3000)]
    extraction = Extraction(extraction_config, "cpu", cluster)
    put, killed = extraction._store.put, []

    def put_and_kill(key, activations):
        if not killed:
            workers = [child for child in psutil.Process().children(recursive=True) if "MapWorker" in child.name()]
            workers[0].kill()
            killed.append(workers[0])
        put(key, activations)

    monkeypatch.setattr(extraction._store, "put", put_and_kill)
    remote = list(extraction.read(texts))
    assert killed
    for actual, local in zip(remote, Extractor(extraction_config, "cpu").extract(texts), strict=True):
        np.testing.assert_allclose(actual.values, local.values, atol=0.05)


def test_ray_address_without_ray_names_the_extra(tiny_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    config = ExtractionConfig(str(tiny_model), None, (1,), "raw", "lines", 128)
    with pytest.raises(VulnscanError, match=r"--ray needs Ray; .*\[ray\]"):
        Extraction(config, "cpu", "local")
