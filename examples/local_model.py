"""Serves a small model on this machine with Ollama, downloading what is missing, once."""

import asyncio
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

DEFAULT_MODEL = "mulligan-smollm2"
_WEIGHTS = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mulligan")
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def say(message: str) -> None:
    print(f"==> {message}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def serving(model: str) -> Iterator[str]:
    """Yields the address of an Ollama that has the model."""
    with _server() as address:
        if not {model, f"{model}:latest"} & set(_models(address) or ()):
            if model == DEFAULT_MODEL:
                _create_default(address)
            else:
                say(f"Downloading {model} with Ollama")
                _ollama(address, "pull", model)
        yield address


@contextlib.contextmanager
def _server() -> Iterator[str]:
    usual = os.environ.get("OLLAMA_HOST") or "127.0.0.1:11434"
    usual = usual if "://" in usual else f"http://{usual}"
    if _models(usual) is not None:
        say(f"Using the Ollama at {usual}")
        yield usual
    else:
        with _own_server(_CACHE / "models", "ollama.log") as address:
            yield address


@contextlib.contextmanager
def _own_server(models: Path, log_name: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"http://127.0.0.1:{probe.getsockname()[1]}"
    settings = {
        "OLLAMA_HOST": address,
        "OLLAMA_MODELS": str(models),
        "OLLAMA_NO_CLOUD": "1",
    }
    command = [_binary(), "serve"]
    _CACHE.mkdir(parents=True, exist_ok=True)
    with (_CACHE / log_name).open("w") as log:
        # In a session of its own, so that after Ctrl-C it can still finish the call in flight.
        server = subprocess.Popen(
            command, env=os.environ | settings, stdout=log, stderr=log, start_new_session=True
        )
    try:
        while _models(address) is None:
            if server.poll() is not None:
                sys.exit(f"error: Ollama did not start; see {log.name}")
            time.sleep(0.2)
        yield address
    finally:
        server.terminate()
        server.wait()


def _models(address: str) -> list[str] | None:
    try:
        with _direct.open(f"{address}/api/tags", timeout=5) as response:
            return [model["name"] for model in json.load(response)["models"]]
    except (OSError, ValueError, KeyError):
        return None


def _binary() -> str:
    prefix = _CACHE / "ollama"
    binary = shutil.which("ollama") or shutil.which(prefix / "bin/ollama")
    if binary is None:
        say(f"Installing conda-forge's CPU build of Ollama (80 MB) into {prefix}")
        asyncio.run(_install(prefix))
    return binary or str(prefix / "bin/ollama")


async def _install(prefix: Path) -> None:
    import rattler

    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], ["ollama * cpu*"], virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


def _create_default(address: str) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ["HF_XET_CACHE"] = str(_CACHE / "download/.xet")  # goes with the weights
    from huggingface_hub import snapshot_download

    say(f"Downloading {_WEIGHTS} (3.4 GB) and shrinking it to 1 GB; this takes a few minutes")
    weights = _CACHE / "download"
    snapshot_download(
        _WEIGHTS,
        local_dir=weights,
        allow_patterns=["*.json", "*.txt", "model.safetensors"],
        ignore_patterns=["*/*"],
    )
    # Ollama keeps two full-size copies of what it shrinks. So it does that in a folder that we
    # can delete whole, and the Ollama that serves is given only the result.
    scratch = _CACHE / "shrinking"
    try:
        with _own_server(scratch, "shrinking.log") as shrinker:
            _create(shrinker, f'FROM "{weights}"', "--quantize", "q4_K_M")
            _create(address, _ollama(shrinker, "show", "--modelfile", DEFAULT_MODEL))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    shutil.rmtree(weights)


def _create(address: str, recipe: str, *options: str) -> None:
    with tempfile.NamedTemporaryFile("w") as file:
        print(recipe, file=file, flush=True)
        _ollama(address, "create", DEFAULT_MODEL, *options, "--file", file.name)


def _ollama(address: str, *arguments: str) -> str:
    # Its progress bars would fill a log with escape codes.
    errors = None if sys.stderr.isatty() else subprocess.PIPE
    done = subprocess.run(
        [_binary(), *arguments],
        env=os.environ | {"OLLAMA_HOST": address},
        stdout=subprocess.PIPE,
        stderr=errors,
        text=True,
    )
    if done.returncode:
        sys.exit(f"error: `ollama {arguments[0]}` failed. {(done.stderr or '')[-300:]}")
    return done.stdout
