"""Boxes that are Docker containers. They talk over stdin and stdout, so any engine serves."""

import contextlib
import hashlib
import os
import struct
import tarfile
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docker
from docker.errors import DockerException, ImageNotFound

from mulligan.sandbox import packages
from mulligan.sandbox.backend import GUEST_ARGUMENTS, GUEST_ENVIRONMENT, NOBODY, Notify
from mulligan.sandbox.languages.base import Language
from mulligan.sandbox.types import BUILD_MEMORY, MIB, SandboxError, SandboxOptions

OWNER_LABEL = "mulligan.owner"
INSTANCE_LABEL = "mulligan.instance"

_IMAGES_WITH_PACKAGES = "mulligan-packages"
_PROBE_SECONDS = 5
_BUILD_SECONDS = 1800
_CALL_SECONDS = 60
_FRAME_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1
_ENGINE_ERRORS = (DockerException, OSError)  # requests' errors are OSErrors


class DockerBackend:
    name = "docker"
    needs_process_rlimit = False  # the cgroup counts them; an rlimit would span all containers

    def __init__(self, options: SandboxOptions, language: Language) -> None:
        self.description: dict[str, str] = {}
        self._options = options
        self._language = language
        self._image = options.image or os.environ.get("MULLIGAN_IMAGE") or language.image
        self._instance = uuid.uuid4().hex
        self._labels = {OWNER_LABEL: options.owner or "", INSTANCE_LABEL: self._instance}
        self._environment = GUEST_ENVIRONMENT
        self._api = _connect()

    def prepare(self, notify: Notify) -> None:
        with _engine_errors(f"cannot get the image {self._image}"):
            try:
                image = self._api.inspect_image(self._image)
            except ImageNotFound:
                self._pull(notify)
                image = self._api.inspect_image(self._image)
            engine = self._api.version()["Version"]
        name, self._image = self._image, image["Id"]  # a tag may move during a run
        self.description = {"engine": engine, "image": name, "image_id": image["Id"]}
        if self._options.runtime:
            self.description["runtime"] = self._options.runtime
        if self._options.packages:
            self._add_packages(image, notify)

    def start(self, arguments: list[str] = GUEST_ARGUMENTS) -> "Container":
        with _engine_errors("cannot start a container"):
            container = self._create(arguments)
            try:
                # Attached first: the container then ends whenever this connection does.
                stream = self._api.attach_socket(
                    container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                )
                self._api.start(container)
            except BaseException:
                _remove(self._api, container)
                raise
        return Container(self._api, container, stream)

    def cure_for(self, complaint: str) -> None:
        return None

    def close(self) -> None:
        _sweep(self._api, f"{INSTANCE_LABEL}={self._instance}")
        self._api.close()

    def _create(self, arguments: list[str]) -> str:
        limits = self._options.limits
        # The guest's own limits come first and name the cause; these are the backstop.
        memory = (
            max(limits.memory, BUILD_MEMORY * self._language.is_compiled) + limits.disk + 128 * MIB
        )
        # gVisor's own threads count too.
        processes = 8 * limits.processes + 256 if self._options.runtime else limits.processes + 8
        host_config = self._api.create_host_config(
            auto_remove=True,
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            init=False,
            runtime=self._options.runtime,
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=processes,
            shm_size=limits.disk,
            tmpfs={"/tmp": f"rw,exec,nosuid,nodev,mode=1777,size={limits.disk}"},
            log_config=docker.types.LogConfig(type="none"),
        )
        created = self._api.create_container(
            self._image,
            entrypoint=["python3"],
            command=arguments,
            environment=self._environment,
            user=f"{NOBODY}:{NOBODY}",
            hostname="sandbox",
            working_dir="/tmp",
            stdin_open=True,
            stop_timeout=0,  # the guest ignores SIGTERM, and would hold up the engine's shutdown
            network_disabled=True,  # halves the cost of a container; the guest checks the result
            use_config_proxy=False,
            healthcheck={"test": ["NONE"]},
            labels=self._labels,
            host_config=host_config,
        )
        return str(created["Id"])

    def _add_packages(self, base: dict[str, Any], notify: Notify) -> None:
        """As a layer on the image, since a container gets nothing mounted from the host."""
        installed = packages.install(self._options.packages, self._ask_for_platform(), notify)
        contents = f"{base['Id']} {installed.folder.name} {installed.description}"
        tag = hashlib.sha256(contents.encode()).hexdigest()[:16]
        name = f"{_IMAGES_WITH_PACKAGES}:{tag}"
        with _engine_errors(f"cannot make the image {name}"):
            try:
                self._image = self._api.inspect_image(name)["Id"]
            except ImageNotFound:
                notify(f"Making the image {name}, once.")
                self._image = self._commit_with(installed.folder, tag)
        own = dict(each.partition("=")[::2] for each in base["Config"].get("Env") or ())
        path = ":".join(filter(None, [packages.FOLDER, own.get("PYTHONPATH")]))
        self._environment = GUEST_ENVIRONMENT | {"PYTHONPATH": path}
        self.description |= installed.description

    def _ask_for_platform(self) -> str:
        box, output = self.start(["-I", "-c", packages.ASK_FOR_PLATFORM]), b""
        with contextlib.closing(box), _engine_errors("the image's python3 does not answer"):
            while chunk := box.receive(_CALL_SECONDS):
                output += chunk
        if not output:
            raise SandboxError(f"the image's python3 failed: {box.complaint()}")
        return output.decode()

    def _commit_with(self, folder: Path, tag: str) -> str:
        # A client of its own, since a large layer takes longer than any other call may.
        with contextlib.closing(_connect(_BUILD_SECONDS)) as api, tempfile.TemporaryFile() as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                archive.add(folder, packages.FOLDER, filter=_owned_by_root)
            file.seek(0)
            draft = api.create_container(
                self._image,
                entrypoint=["python3"],
                command=[*packages.COMPILE, packages.FOLDER],
                user="0:0",
                use_config_proxy=False,
                labels=self._labels,
                host_config=api.create_host_config(
                    network_mode="none", cap_drop=["ALL"], runtime=self._options.runtime
                ),
            )["Id"]
            try:
                api.put_archive(draft, "/", file)
                api.start(draft)
                api.wait(draft, timeout=_BUILD_SECONDS)
                return str(api.commit(draft, _IMAGES_WITH_PACKAGES, tag)["Id"])
            finally:
                _remove(api, draft)

    def _pull(self, notify: Notify) -> None:
        notify(f"Pulling the image {self._image}, once.")
        layers = done = 0
        for event in self._api.pull(self._image, stream=True, decode=True):
            if "error" in event:
                raise DockerException(event["error"])
            layers += event.get("status") == "Pulling fs layer"
            if event.get("status") == "Pull complete":
                done += 1
                notify(f"  {done} of {layers} layers")


class Container:
    def __init__(self, api: docker.APIClient, container: str, stream: Any) -> None:
        self._api = api
        self._id = container
        self._stream = stream
        self._socket = getattr(stream, "_sock", stream)  # a TLS socket or SSH channel has none
        self._frames = bytearray()
        self._stderr = b""

    def send(self, data: bytes) -> None:
        self._socket.settimeout(_CALL_SECONDS)
        self._socket.sendall(data)

    def receive(self, seconds: float) -> bytes:
        deadline = time.monotonic() + seconds
        while not (output := self._take_frames()):
            self._socket.settimeout(max(deadline - time.monotonic(), 0.001))
            try:
                chunk = self._socket.recv(1 << 16)
            except ConnectionError:
                return b""
            if not chunk:
                return b""
            self._frames += chunk
        return output

    def complaint(self) -> str:
        return self._stderr.decode(errors="replace").strip()

    def close(self, force: bool = False) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(2)
        with contextlib.suppress(OSError, AttributeError):
            self._stream._response.close()
        self._socket.close()
        if force:
            _remove(self._api, self._id)

    def _take_frames(self) -> bytes:
        output = b""
        while len(self._frames) >= _FRAME_HEADER.size:
            stream, size = _FRAME_HEADER.unpack_from(self._frames)
            end = _FRAME_HEADER.size + size
            if len(self._frames) < end:
                break
            payload = bytes(self._frames[_FRAME_HEADER.size : end])
            del self._frames[:end]
            if stream == _STDOUT:
                output += payload
            else:
                self._stderr = (self._stderr + payload)[-2000:]
        return output


def remove_containers(owner: str) -> None:
    """Remove what a killed process left: a container that never started cannot end itself."""
    with contextlib.suppress(SandboxError), contextlib.closing(_connect()) as api:
        _sweep(api, f"{OWNER_LABEL}={owner}")


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    return member


def _sweep(api: docker.APIClient, label: str) -> None:
    deadline = time.monotonic() + 10
    with contextlib.suppress(*_ENGINE_ERRORS):
        while time.monotonic() < deadline:
            left = api.containers(all=True, quiet=True, filters={"label": label})
            if not left:
                return
            for container in left:
                _remove(api, container["Id"])
            time.sleep(0.01)


def _remove(api: docker.APIClient, container: str) -> None:
    with contextlib.suppress(*_ENGINE_ERRORS):  # it may be removing itself already
        api.remove_container(container, force=True, v=True)


def _connect(seconds: int = _CALL_SECONDS) -> docker.APIClient:
    environments = [dict(os.environ)]
    if "DOCKER_HOST" not in os.environ and (runtime := os.environ.get("XDG_RUNTIME_DIR")):
        rootless = [Path(runtime, "docker.sock"), Path(runtime, "podman/podman.sock")]
        environments += [{"DOCKER_HOST": f"unix://{path}"} for path in rootless if path.exists()]
    for environment in environments:
        try:
            client = docker.from_env(
                environment=environment, timeout=_PROBE_SECONDS, max_pool_size=64
            )
        except _ENGINE_ERRORS as error:
            problem = _cause(error)
        else:
            client.api.timeout = seconds
            # A socket needs no proxy, and looking for one races with changes to os.environ.
            client.api.trust_env = not client.api.base_url.startswith("http+docker:")
            return client.api
    where = os.environ.get("DOCKER_HOST", "the usual socket")
    raise SandboxError(f"no engine answers at {where} ({problem})")


@contextlib.contextmanager
def _engine_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except _ENGINE_ERRORS as error:
        raise SandboxError(f"{doing}: {_cause(error)}") from error


def _cause(error: BaseException) -> str:
    """The engine's own words, or the system error under the SDK's layers of wrapping."""
    while not getattr(error, "explanation", None) and (inner := error.__context__):
        error = inner
    return str(getattr(error, "explanation", None) or getattr(error, "strerror", None) or error)
