"""Build the shipped images with Podman, on base images made here, and run them with Compose."""

import ast
import json
import shlex
import shutil
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

import tomli_w

from gridburst.sandbox import layout
from tests.deploy.test_files import NO_AWS, program
from tests.e2e.sandbox import running_sandbox, until
from tests.machines.manual import from_the_manual
from tests.machines.roots import bootstrap, run

# What sets the official image apart from a plain debootstrap.
_SLIM = {
    "usr/sbin/policy-rc.d": "#!/bin/sh\nexit 101\n",
    "etc/dpkg/dpkg.cfg.d/slim": "".join(
        f"path-exclude /usr/share/{each}/*\n" for each in ("doc", "info", "locale", "man")
    ),
}
# Debian's PostgreSQL, with the official image's variables, data folder and need of a password.
_POSTGRES = r"""
FROM debian:12-slim
RUN apt-get update && apt-get install --yes --no-install-recommends postgresql \
    && ln -s /usr/lib/postgresql/*/bin/initdb /usr/lib/postgresql/*/bin/postgres /usr/local/bin \
    && install -d -m 700 -o postgres -g postgres /var/lib/postgresql/data
COPY start /
ENV PGDATA=/var/lib/postgresql/data
USER postgres
STOPSIGNAL SIGINT
CMD ["bash", "-e", "/start"]
"""
_START_POSTGRES = """
if [ ! -s $PGDATA/PG_VERSION ]; then
    : "${POSTGRES_PASSWORD:?}"
    initdb -E UTF8 --username="$POSTGRES_USER" --pwfile=<(echo "$POSTGRES_PASSWORD")
    echo 'host all all all scram-sha-256' >>$PGDATA/pg_hba.conf
    echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
fi
exec postgres -c listen_addresses='*'
"""

# The host's accounts, settings and state are kept off this machine's.
_OWN_FOLDERS = """
for each in /etc /home /opt /var/lib /var/log; do
    mkdir -p "$0/upper$each" "$0/work$each"
    mount -t overlay -o "lowerdir=$each,upperdir=$0/upper$each,workdir=$0/work$each" own $each
done
mkdir -p /var/lib/gridengine  # nodes see only the folders that there are when the sandbox starts
exec "$@"
"""
_DEBIANS_CELL = f"""
test -d /var/lib/gridengine/bin || cp -a {layout.PACKAGES}/var/lib/gridengine /var/lib
mkdir -p /var/lib/gridengine/default
mount --bind {layout.CELL}/default /var/lib/gridengine/default
sed -i '/^binary_path/s, .*, /var/lib/gridengine/bin,' {layout.CELL}/default/common/bootstrap
"""
_PODMAN = """
exec >>/run/podman.log 2>&1 </dev/null
setsid -f podman system service --time=0 $DOCKER_HOST
# Podman leaves health checks to systemd, which this host lacks.
setsid -f sh -c 'while sleep 3; do podman healthcheck run gridburst-database-1; done' &>/dev/null
"""


class Podman:
    """Its settings and images are in `folder`, and it never pulls one."""

    def __init__(self, folder):
        self.folder = folder
        storage = {"driver": "overlay", "graphroot": f"{folder}/images", "runroot": "/var/lib/run"}
        files = {
            "STORAGE_CONF": {"storage": storage},
            "CONF": {
                # Podman's own limits may be above this machine's, and crun refuses hybrid cgroups.
                "containers": {"default_ulimits": ["nofile=4096:4096", "nproc=4096:4096"]},
                "engine": {
                    "runtime": "runc",
                    "cgroup_manager": "cgroupfs",
                    "events_logger": "file",
                    "lock_type": "file",
                    "tmp_dir": "/var/lib/libpod",
                    "pull_policy": "never",
                    "compat_api_enforce_docker_hub": False,
                },
            },
        }
        self.variables = [f"CONTAINERS_{name}={folder}/{name}" for name in files]
        for name, table in files.items():
            (folder / name).write_text(tomli_w.dumps(table))

    def build_images(self):
        self._make_debian()
        self._make_postgres()
        for name, target in {"gridburst": "service", "sandbox": "sandbox"}.items():
            self._build(f"gridburst-{name}", "--file=deploy/Dockerfile", f"--target={target}", ".")

    def _make_debian(self):
        bootstrap(root := self.folder / "debian")
        for name, text in (_SLIM | _pip_settings()).items():
            (root / name).write_text(text)
        (root / "usr/sbin/policy-rc.d").chmod(0o755)
        unwanted = ("--exclude=*.deb", "--exclude=./usr/share/man/*", "--exclude=./dev/*")
        run("tar", "-cf", archive := self.folder / "debian.tar", *unwanted, "-C", root, ".")
        path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        self._run("import", "--change", path, archive, "localhost/debian:12-slim")

    def _make_postgres(self):
        (context := self.folder / "postgres").mkdir()
        (context / "Dockerfile").write_text(_POSTGRES)
        (context / "start").write_text(_START_POSTGRES)
        self._build("postgres:17", context)

    def _build(self, name, *arguments):
        options = ("--pull-never", "--network=host", "--format=docker", f"--tag={name}")
        return self._run("build", *options, *arguments)

    def _run(self, *arguments):
        private = 'mount -t tmpfs own /var/lib; exec "$@"'
        podman = ("env", *self.variables, "podman", *arguments)
        return run("unshare", "--mount", "sh", "-ec", private, "sh", *podman)


class Host:
    """A qmaster's host with Podman and Compose. It is a sandbox, less the sandbox's own service."""

    def __init__(self, podman, sandbox):
        self.sandbox = sandbox
        variables = shlex.join([*podman.variables, "DOCKER_HOST=unix:///run/podman.sock"])
        docker = f'docker() {{ {program("docker-compose", "conda-tools")} "${{@:2}}"; }}'
        self._preamble = f"set -e; export {variables}; {docker}; export -f docker\n"
        sandbox.kill_service()
        self._write_compose_files()
        self._write_settings()
        self.sh(_DEBIANS_CELL + _PODMAN)
        until(lambda: self.run("docker compose ls").returncode == 0)

    def run(self, script, stdin=""):
        return self.sandbox.run(self._preamble + script, stdin)

    def sh(self, script, stdin=""):
        done = self.run(script, stdin)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def follow(self, start):
        """Give the commands of the block on the containers' page that begins so."""
        return self.sh(from_the_manual("containers.md", start))

    def _write_compose_files(self):
        shutil.copy("docker-compose.yml", self.sandbox.folder)
        aws = NO_AWS | {"AWS_ENDPOINT_URL": self.sandbox.env["AWS_ENDPOINT_URL"]}
        offline = {"pull_policy": "never", "environment": aws}
        override = {"services": dict.fromkeys(("gridburst", "database", "sandbox"), offline)}
        (self.sandbox.folder / "docker-compose.override.yml").write_text(json.dumps(override))

    def _write_settings(self):
        """Write the sandbox's own, with the folders of a real site."""
        table = tomllib.loads(self.sh("cat $GRIDBURST_CONFIG"))
        del table["grid"]["root"], table["service"]["state_dir"]
        cell = table["mount"][0]
        cell["path"] = "/var/lib/gridengine/default/common"
        cell["source"] += "/default/common"
        (self.sandbox.folder / "gridburst.toml").write_text(tomli_w.dumps(table))


@contextmanager
def running_host(podman, folder):
    prefix = ("unshare", "--mount", "sh", "-ec", _OWN_FOLDERS, folder)
    settings = {"mount": [{"path": "/home", "source": "master:/home"}]}
    with running_sandbox(folder, prefix, quiet=True, **settings) as sandbox:
        host = Host(podman, sandbox)
        try:
            yield host
        finally:
            if not sandbox.is_busy:
                print(host.run("docker compose logs --tail=100; tail /run/podman.log").stdout)
                host.sh("podman rm --all --force --time=0; podman volume rm --all")


def _pip_settings():
    """Return the files that lead an image's pip to this machine's index, and make it trust that."""
    listed = run(sys.executable, "-m", "pip", "config", "list").splitlines()
    pairs = (line.split("=", 1) for line in sorted(listed, reverse=True))  # variables last
    ours = {name.rpartition(".")[2]: ast.literal_eval(value) for name, value in pairs}
    kept = {name: ours[name] for name in ("index-url", "proxy", "default-timeout") if name in ours}
    files = {}
    if "cert" in ours:
        files["etc/pip.pem"], kept["cert"] = Path(ours["cert"]).read_text(), "/etc/pip.pem"
    return files | {"etc/pip.conf": "[global]\n" + "".join(f"{k} = {kept[k]}\n" for k in kept)}
