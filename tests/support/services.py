"""Real servers that a test may kill, and a link to one that it may cut."""

import contextlib
import os
import socket
import subprocess
import tempfile
import threading

import docker
import redis
from docker.utils import parse_repository_tag

from mulligan.orchestrator.services.embedded import find_redis
from support.project import wait_until

AS_ROOT = [] if os.geteuid() == 0 else ["sudo", "-n"]
_RESERVED = []


def free_port():
    """It stays bound, so Linux picks it for nobody else. A server that names it can listen."""
    _RESERVED.append(holder := socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def tls_options(folder):
    """For redis-server, and for the end of its URL."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    files = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
    files += ["--tls-ca-cert-file", certificate]
    return ["--port", "0", "--tls-port", "{port}", *files], f"?ssl_ca_certs={certificate}"


class RedisServer:
    def __init__(self, folder, *options, url="redis://127.0.0.1:{port}"):
        folder.mkdir()
        self.port = free_port()
        self.url = url.format(port=self.port)
        self.client = redis.from_url(self.url, decode_responses=True)
        listen = ["--bind", "127.0.0.1", "--port", "{port}", "--dir", folder]
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        words = [find_redis(), *listen, *durable, *options]
        self._command = [str(each).format(port=self.port) for each in words]
        self._log = folder / "redis.log"
        self.start()

    def start(self):
        with self._log.open("a") as log:
            self._process = subprocess.Popen(self._command, stdout=log)
        wait_until(self._answers)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _answers(self):
        assert self._process.poll() is None, self._log.read_text()
        with contextlib.suppress(redis.ConnectionError):
            return self.client.dbsize() is not None


class Link:
    """Relays to a port. `tamper` is given each chunk that a client sends."""

    def __init__(self, port, tamper=lambda chunk: chunk):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = port
        """Where new connections go."""
        self._tamper = tamper
        self._generation = 0
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    @contextlib.contextmanager
    def cut(self):
        """Nothing is refused or closed: bytes vanish, and the old connections stay dead."""
        before, self._generation = self._generation, None
        yield
        self._generation = before + 1

    def _accept(self):
        while True:
            client = self._listener.accept()[0]
            with contextlib.suppress(OSError):
                server = socket.create_connection(("127.0.0.1", self.port))
                for ends in ((client, server, self._tamper), (server, client, bytes)):
                    arguments = (*ends, self._generation)
                    threading.Thread(target=self._relay, args=arguments, daemon=True).start()

    def _relay(self, source, sink, change, generation):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 16):
                if generation is not None and generation == self._generation:
                    sink.sendall(change(chunk))
            sink.shutdown(socket.SHUT_WR)


class DockerEngine:
    """An engine of the test's own, with a copy of the test image."""

    def __init__(self, folder):
        self._folder = folder
        self.url = f"unix://{folder}/socket"
        self.start()
        image = os.environ["MULLIGAN_IMAGE"]
        source = docker.from_env(timeout=280)
        # Little more than Python, which is a tenth of it.
        heavy = ("*rust*", "*LLVM*", "*node*", "*libicu*", "gcc", "share", "include", "*.a")
        heavy += ("var", "git*", "*perl*", "libz3*", "gconv", "*-linux-gnu-*", "lib*san.*")
        tar = ["tar", "-c", "--one-file-system", *(f"--exclude={each}" for each in heavy), "/"]
        box = source.containers.run(
            image, "sleep 280", detach=True, remove=True, network_mode="none"
        )
        with tempfile.NamedTemporaryFile() as root:
            root.writelines(box.exec_run(tar, stderr=False, stream=True).output)
            root.flush()
            box.kill()
            self.api.import_image(root.name, *parse_repository_tag(image))
        wait_until(lambda: self.api.images(image))

    def start(self):
        places = {"data-root": "data", "exec-root": "exec", "pidfile": "pid"}
        command = [*AS_ROOT, "dockerd", "--host", self.url, "--group", str(os.getgid())]
        command += [f"--{option}={self._folder}/{name}" for option, name in places.items()]
        command += ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        command += ["--containerd-namespace=mulligan-test", "--shutdown-timeout=1"]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_until(self._answers)

    def stop(self):
        if self._process.poll() is None:
            subprocess.run([*AS_ROOT, "sh", "-c", 'kill "$(cat "$0")"', f"{self._folder}/pid"])
        self._process.wait()

    def remove(self):
        self.stop()
        mounts = [f"{self._folder}/{each}" for each in ("exec/netns/default", "data")]
        subprocess.run([*AS_ROOT, "umount", "-q", *mounts], stderr=subprocess.DEVNULL)
        subprocess.run([*AS_ROOT, "rm", "-rf", "--one-file-system", self._folder])

    def _answers(self):
        assert self._process.poll() is None, "the engine did not start"
        with contextlib.suppress(docker.errors.DockerException, OSError):
            self.api = docker.DockerClient(self.url, timeout=280).api
            return True
