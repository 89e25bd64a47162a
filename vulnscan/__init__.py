"""Finds flaws in C and C++, and ranks functions and edits for security review."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vulnscan.api import scan, score_code
    from vulnscan.diagnostics.findings import Finding, ScoredFunction
    from vulnscan.diagnostics.spans import TraceStep
    from vulnscan.errors import VulnscanError
    from vulnscan.inference.probe.monitor import Monitor
    from vulnscan.pipeline.results import ModelError, ScanResult

__all__ = [
    "Finding",
    "ModelError",
    "Monitor",
    "ScanResult",
    "ScoredFunction",
    "TraceStep",
    "VulnscanError",
    "scan",
    "score_code",
]

# Imported on first use, so that the command line starts quickly and only `Monitor` brings in torch.
_MODULE_BY_NAME = {
    "scan": "api",
    "score_code": "api",
    "VulnscanError": "errors",
    "ModelError": "pipeline.results",
    "Finding": "diagnostics.findings",
    "TraceStep": "diagnostics.spans",
    "ScanResult": "pipeline.results",
    "ScoredFunction": "diagnostics.findings",
    "Monitor": "inference.probe.monitor",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'vulnscan' has no attribute {name!r}")
    return getattr(import_module(f"vulnscan.{_MODULE_BY_NAME[name]}"), name)
