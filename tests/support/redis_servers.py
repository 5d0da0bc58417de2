"""Real Redis servers on loopback: standalone, TLS, behind sentinels, and as a cluster."""

import contextlib
import signal
import subprocess
import time
from dataclasses import dataclass

import redis
import trustme
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.programs import free_port, require_program

# Every write reaches the operating system before its reply, so a killed server loses nothing.
DURABLE = ("--appendonly", "yes", "--appendfsync", "no")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(redis.RedisError):
            if condition():
                return
        assert time.monotonic() < deadline, "Redis never reached the expected state"
        time.sleep(0.02)


class Server:
    """One redis-server. `client` is a synchronous connection for a test's own commands."""

    def __init__(self, folder, port, arguments, **client_options):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = port
        self.url = f"redis://127.0.0.1:{port}"
        self.process = None
        self.client = redis.Redis(
            "127.0.0.1",
            port,
            decode_responses=True,
            protocol=2,
            retry=Retry(NoBackoff(), 1),
            **client_options,
        )
        self._folder = folder
        self._command = [require_program("redis-server"), *map(str, arguments)]

    def start(self):
        with (self._folder / "redis.log").open("ab") as log:
            self.process = subprocess.Popen(self._command, cwd=self._folder, stdout=log, stderr=log)
        wait_until(self._answers)

    def kill(self):
        self.client.close()
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    @contextlib.contextmanager
    def frozen(self):
        """The server accepts connections and never answers."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def _answers(self):
        assert self.process.poll() is None, (self._folder / "redis.log").read_text()
        return self.client.ping()


@dataclass
class Group:
    url: str
    servers: list  # the master first, or the shards
    sentinels: list


@contextlib.contextmanager
def _serving(server):
    try:
        server.start()
        yield server
    finally:
        if server.process is not None:
            server.kill()


def standalone(tmp_path, *options, password=None):
    port = free_port()
    arguments = ["--port", port, "--bind", "127.0.0.1", "--save", "", *DURABLE, *options]
    if password:
        arguments += ["--requirepass", password]
    return _serving(Server(tmp_path / f"redis-{port}", port, arguments, password=password))


def with_tls(tmp_path, *options):
    """A server that speaks only TLS. `options` come first, so they can begin with a sentinel's file."""
    authority_file, certificate_file = tmp_path / "authority.pem", tmp_path / "server.pem"
    if not authority_file.exists():
        authority = trustme.CA()
        authority.cert_pem.write_to_path(authority_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate_file)
    port = free_port()
    arguments = [*options, "--port", 0, "--tls-port", port, "--bind", "127.0.0.1"]
    arguments += ["--tls-cert-file", certificate_file, "--tls-key-file", certificate_file]
    arguments += ["--tls-ca-cert-file", authority_file, "--tls-auth-clients", "no"]
    arguments += ["--tls-replication", "yes", "--tls-cluster", "yes"]
    server = Server(tmp_path / f"redis-{port}", port, arguments, ssl=True, ssl_ca_certs=str(authority_file))
    server.url = f"rediss://127.0.0.1:{port}?ssl_ca_certs={authority_file}"
    return _serving(server)


@contextlib.contextmanager
def with_sentinel(tmp_path):
    """A master, a replica that is in step with it, and a sentinel that knows both."""
    with contextlib.ExitStack() as stack:
        master = stack.enter_context(standalone(tmp_path, "--repl-diskless-sync-delay", 0))
        replica = stack.enter_context(standalone(tmp_path, "--replicaof", "127.0.0.1", master.port))
        wait_until(lambda: replica.client.info()["master_link_status"] == "up")
        port = free_port()
        file = tmp_path / f"sentinel-{port}.conf"
        file.write_text(
            f"port {port}\nbind 127.0.0.1\nsentinel monitor ledger 127.0.0.1 {master.port} 1\n"
            "sentinel down-after-milliseconds ledger 2000\nsentinel failover-timeout ledger 5000\n"
        )
        sentinel = stack.enter_context(
            _serving(Server(tmp_path / f"redis-{port}", port, [file, "--sentinel"]))
        )
        replicas = sentinel.client.sentinel_slaves
        wait_until(lambda: any(each["master-link-status"] == "ok" for each in replicas("ledger")))
        yield Group(f"redis+sentinel://127.0.0.1:{port}/ledger", [master, replica], [sentinel])


@contextlib.contextmanager
def cluster(tmp_path, *options, shards=3):
    with contextlib.ExitStack() as stack:
        servers = []
        for shard in range(shards):
            bus_port = free_port()
            own = ("--cluster-enabled", "yes", "--cluster-port", bus_port)
            server = stack.enter_context(
                standalone(tmp_path, *own, "--cluster-require-full-coverage", "no", *options)
            )
            first, last = 16384 * shard // shards, 16384 * (shard + 1) // shards - 1
            server.client.execute_command("CLUSTER", "ADDSLOTSRANGE", first, last)
            server.client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", shard + 1)
            for other in servers:
                other.client.execute_command("CLUSTER", "MEET", "127.0.0.1", server.port, bus_port)
            servers.append(server)
        wait_until(lambda: all(sees_whole_cluster(server) for server in servers))
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in servers)
        yield Group(f"redis+cluster://{hosts}", servers, [])


def sees_whole_cluster(server):
    return "cluster_state:ok" in server.client.execute_command("CLUSTER", "INFO")
