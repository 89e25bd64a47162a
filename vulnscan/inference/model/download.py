"""Finds a model's files on this machine, or fetches them. Never imports torch."""

import hashlib
import json
from pathlib import Path
from typing import Any

import huggingface_hub  # imports its HTTP client, which is slow, on the first use of a function
from huggingface_hub import constants

from vulnscan.errors import VulnscanError
from vulnscan.inference.model.extraction_config import DEFAULT_MODEL, DEFAULT_REVISION
from vulnscan.inference.model.integrity import list_corrupt_files

_SAMPLES, _SAMPLE_BYTES = 1024, 4096
_MAX_TIMEOUT_SECONDS = 86_400  # the HTTP client passes it to `epoll`, which overflows at 25 days
# No pickled weights and no Python files.
_FILES = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "model*.safetensors*",
]


def find_local_model(model: str, revision: str | None) -> Path | None:
    """The directory that holds the whole model, found without the network."""
    if Path(model).is_absolute():
        directory = Path(model)
    elif (model, revision) == (DEFAULT_MODEL, DEFAULT_REVISION):
        directory = Path(constants.HF_HUB_CACHE, f"models--{model.replace('/', '--')}", "snapshots", DEFAULT_REVISION)
        if not (directory / "tokenizer_config.json").exists():  # its only file that other models may lack
            return None
    else:
        try:
            directory = Path(
                huggingface_hub.snapshot_download(
                    model, revision=revision, allow_patterns=_FILES, local_files_only=True
                )
            )
        except (OSError, ValueError):  # absent, incomplete by the cached file listing, or not a hub id
            return None
    return directory if _has_required_files(directory) else None


def _has_required_files(directory: Path) -> bool:
    names = {"config.json", "tokenizer.json"}
    try:
        for index in directory.glob("model.safetensors.index.json"):
            names.update(json.loads(index.read_bytes())["weight_map"].values())
    except (OSError, ValueError, KeyError):
        return False
    return any(directory.glob("*.safetensors")) and all((directory / name).exists() for name in names)


def compute_directory_revision(directory: Path) -> str:
    """A content hash in place of a hub revision. Weights are sampled, because hashing tens of GB is too slow."""
    digest = hashlib.sha256()
    for file in [directory / "config.json", directory / "tokenizer.json", *sorted(directory.glob("*.safetensors"))]:
        with file.open("rb") as stream:
            for offset in range(0, file.stat().st_size, max(file.stat().st_size // _SAMPLES, _SAMPLE_BYTES)):
                stream.seek(offset)
                digest.update(stream.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:40]


def download_model(model: str, revision: str | None) -> Path:
    """Fetches the files that are missing, and again those that are corrupt."""
    if Path(model).is_absolute():
        return _check_model_directory(model, revision)
    request_hooks = huggingface_hub.get_session().event_hooks["request"]
    if _limit_timeouts not in request_hooks:
        request_hooks.append(_limit_timeouts)
    try:
        directory = Path(huggingface_hub.snapshot_download(model, revision=revision, allow_patterns=_FILES))
        for path in list_corrupt_files(directory, _FILES, use_cache=False):
            huggingface_hub.hf_hub_download(model, path.name, revision=directory.name, force_download=True)
    except Exception as error:  # the hub client and its HTTP library share no base class
        cause = str(error).partition("\n")[0]
        raise VulnscanError(
            f"cannot fetch the model {model} ({cause}); run `vulnscan download` with network access"
        ) from error
    if not _has_required_files(directory):
        raise VulnscanError(
            f"the model {model} in {directory} lacks config.json, tokenizer.json or safetensors weights"
        )
    return _verify_snapshot(directory)


def _limit_timeouts(request: Any) -> None:
    """The hub client lists a repository's files with `timeout=None`, so a stalled hub would block it indefinitely."""
    timeouts = request.extensions["timeout"]
    request.extensions["timeout"] = {
        phase: min(seconds or constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)
        for phase, seconds in timeouts.items()
    }


def _verify_snapshot(directory: Path) -> Path:
    if corrupt_files := list_corrupt_files(directory, _FILES, use_cache=True):
        raise VulnscanError(f"{corrupt_files[0]} is corrupt (checksum mismatch); run `vulnscan download` to repair it")
    return directory


def _check_model_directory(model: str, revision: str | None) -> Path:
    directory = find_local_model(model, revision)
    if directory is None:
        raise VulnscanError(
            f"{model} is not a model directory: it needs config.json, tokenizer.json and safetensors weights"
        )
    if revision not in (None, compute_directory_revision(directory)):
        raise VulnscanError(f"{model} is no longer the model that the probe was trained on; train it again")
    return directory


def resolve_model_directory(model: str, revision: str | None) -> Path:
    """Only the bundled model is downloaded implicitly, so a probe in a scanned tree cannot start a download."""
    if Path(model).is_absolute():
        return _check_model_directory(model, revision)
    if directory := find_local_model(model, revision):
        return _verify_snapshot(directory)
    if (model, revision) == (DEFAULT_MODEL, DEFAULT_REVISION):
        return download_model(model, revision)
    raise VulnscanError(f"the model {model} is not on this machine; run `vulnscan download --probe PROBE`")
