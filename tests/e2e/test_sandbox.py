"""The sandbox itself: who can run it, from where, and what it leaves."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.e2e.sandbox import opened_up, until

GRIDBURST = str(Path(sys.executable).with_name("gridburst"))
BURST = """
echo 'id -u; hostname' >job.sh
for local in 1 2; do echo sleep 600 | qsub -cwd -o /dev/null -j y >/dev/null; done
sed -i '1i #$ -cwd' job.sh
gridburst submit --wait job.sh >/dev/null && gridburst output j1
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def processes_in(namespace):
    def link(path):
        try:
            return str(path.readlink())
        except OSError:
            return None

    return [path for path in Path("/proc").glob("[0-9]*/ns/pid") if link(path) == namespace]


@pytest.mark.slow
def test_two_run_at_once_and_even_kill_9_leaves_nothing(tmp_path):
    inside = "readlink /proc/self/ns/pid; qconf -sql; qconf -spl | xargs; read _; exit 7"
    first, second = (
        subprocess.Popen(
            [GRIDBURST, "sandbox", "run", "--", "sh", "-c", inside],
            env=os.environ | {"TMPDIR": str(tmp_path)},
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for _ in range(2)
    )
    namespaces = []
    for process in (first, second):
        namespaces.append(process.stdout.readline().strip())
        assert [process.stdout.readline() for _ in range(2)] == ["all.q\n", "mpi smp\n"]
        assert len(processes_in(namespaces[-1])) > 3
    first.communicate("\n")
    second.kill()
    second.communicate()
    assert first.returncode == 7
    until(lambda: not any(map(processes_in, namespaces)))
    assert list(tmp_path.iterdir()) == []
    assert not Path("/run/gridburst").exists()


def test_nothing_inside_can_reach_out_or_see_a_real_account(tmp_path):
    real = {"AWS_PROFILE": "production", "AWS_SESSION_TOKEN": "real", "https_proxy": "http://proxy"}
    (tmp_path / "site.toml").write_text('[service]\ndatabase = "postgresql:///production"\n')
    inside = "cat /proc/net/route; echo ---; env; cat $GRIDBURST_CONFIG"
    command = (GRIDBURST, "sandbox", "run", "--config", "site.toml", "--", "sh", "-c", inside)
    routes, _, rest = run(*command, cwd=tmp_path, env=os.environ | real).partition("---")
    assert [line.split()[:2] for line in routes.splitlines()[1:]] == [["cluster", "0000140A"]]
    assert not any(word in rest for word in ("production", "SESSION_TOKEN", "http://proxy"))


def output_of(sandbox, script):
    job = sandbox.submit(f"#$ -cwd -j y\n{script}\n")
    sandbox.ended(job)
    return sandbox.sh(f"gridburst output {job}").splitlines()


@pytest.mark.slow
def test_a_node_sees_only_programs_and_the_declared_mounts(new_sandbox, tmp_path_factory, tmp_path):
    reference, private = (tmp_path_factory.mktemp(name) for name in ("reference", "private"))
    (reference / "genome").write_text("GATTACA\n")
    (private / "diary").touch()
    sandbox = new_sandbox(
        grid={"root": "/site/sge"},
        mount=[
            {"path": str(tmp_path), "source": "files:/work"},
            {"path": str(reference), "source": "files:/reference", "options": "ro,hard"},
            {"path": "/site/sge/default/common", "source": "master:/common"},
        ],
    )
    script = f"""
        cat {reference}/genome
        touch {reference}/new 2>/dev/null || echo read-only
        find /tmp /var /run {private} -name diary -o -name gridburst.db 2>/dev/null
        {sys.executable} -c 'import gridburst_agents; print("imported")'
    """
    assert output_of(sandbox, script) == ["GATTACA", "read-only", "imported"]


@pytest.mark.slow
def test_with_no_mounts_declared_a_node_shares_the_usual_folders(new_sandbox):
    sandbox = new_sandbox()
    folders = f"/tmp /var/tmp /home {Path.home()} {Path.cwd()} {sys.prefix}"
    identify = f"stat -L -c %d:%i {folders}"
    assert (
        output_of(sandbox, f"{identify}; ls -d /var/log 2>/dev/null")
        == sandbox.sh(identify).split()
    )


@pytest.mark.slow
def test_a_variable_puts_the_dashboard_on_a_chosen_address(new_sandbox, monkeypatch):
    with socket.create_server(("127.0.0.2", 0)) as taken:
        address = f"127.0.0.2:{taken.getsockname()[1]}"
        monkeypatch.setenv("GRIDBURST_SERVICE__LISTEN", address)
        refused = subprocess.run([GRIDBURST, "sandbox", "run", "true"], capture_output=True)
        assert f"Cannot listen on {address}".encode() in refused.stderr
    new_sandbox()
    assert "Log in" in httpx.get(f"http://{address}").text


def test_a_machine_without_namespaces_is_told_what_to_do():
    no_more = 'for n in user net; do echo 0 >/proc/sys/user/max_${n}_namespaces; done; exec "$@"'
    confined = ["unshare", "--user", "--map-root-user", "sh", "-c", no_more, "sh"]
    done = subprocess.run([*confined, GRIDBURST, "sandbox", "run", "true"], capture_output=True)
    assert done.returncode == 1
    assert b"does not let the sandbox make its namespaces" in done.stderr
    assert b"--privileged" in done.stderr


@pytest.mark.slow
@pytest.mark.lasts(60)
def test_an_ordinary_user_can_burst_starting_from_an_empty_cache(open_folder):
    command = [GRIDBURST, "sandbox", "run", "--", "sh", "-ec", BURST]
    uid = os.getuid() or 65534
    if not os.getuid():
        drop = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        command = [*opened_up(open_folder), *drop, *command]
    environment = os.environ | {"XDG_CACHE_HOME": str(open_folder / "cache")}
    who, host = run(*command, cwd=open_folder, env=environment).split()
    assert (int(who), host[:3]) == (uid, "ip-")
