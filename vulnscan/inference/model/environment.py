import json
import os
import platform
from importlib.util import find_spec

_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ONEDNN_MAX_CPU_ISA", "ATEN_CPU_CAPABILITY")


def compute_environment_key(device: str) -> str:
    """Changes whenever torch might choose another device or precision, and needs no import of torch."""
    torch = find_spec("torch")
    install = [torch.origin, os.stat(torch.origin).st_mtime] if torch and torch.origin else None
    return json.dumps([device, platform.node(), install, *map(os.environ.get, _VARIABLES)])
