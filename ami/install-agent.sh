#!/bin/bash
# Add the node agent to this machine, which is to become an image. Run it as root:
#
#   SUBNETS="10.1.0.0/22 10.1.4.0/22" install-agent.sh WHEEL HOSTS
#
# WHEEL is Gridburst's wheel, and HOSTS a file like ./site/hosts. It needs systemd and Python 3.9,
# and downloads nothing. From now on, the machine powers off five minutes after a boot by hand.
set -euo pipefail
umask 022

usage="give the wheel and the hosts file"
wheel=$(realpath -e "${1:?$usage}")
hosts=$(realpath -e "${2:?$usage}")
here=$(dirname "$(realpath "$0")")
agent=/usr/libexec/gridburst # where no site mounts anything, and SELinux lets a service start
: "${SUBNETS:?name the subnets that nodes start in, such as 10.1.0.0/22}"

main() {
    grep -q '^[[:space:]]*[0-9]' "$hosts" || fail "Name the qmaster in $hosts."
    python=$(find_python) || fail "Install Python 3.9 or later, such as the package python3.11."
    command -v systemctl >/dev/null || fail "The agent needs systemd."
    name_hosts
    install_agent
    configure_cloud_init
    command -v mount.nfs >/dev/null || echo "For NFS, install nfs-utils or nfs-common too." >&2
}

find_python() {
    for candidate in /usr/bin/python3 /usr/bin/python3.{1?,9}; do
        if "$candidate" -c 'import ssl, sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    return 1
}

# Grid Engine wants each name to resolve both ways, and the same as on the qmaster. The VPC's DNS
# knows no campus host, and adds a domain.
name_hosts() {
    local nodes others
    nodes=$(
        "$python" -I - <<'PYTHON'
import ipaddress, os, sys
try:
    subnets = [ipaddress.IPv4Network(each) for each in os.environ["SUBNETS"].split()]
except ValueError as error:
    sys.exit(f"SUBNETS: {error}.")
for subnet in subnets:
    for address in map(str, subnet):
        print(address, "ip-" + address.replace(".", "-"))
PYTHON
    )
    others=$(sed '/^# Gridburst begins/,/^# Gridburst ends/d' /etc/hosts 2>/dev/null || true)
    # The first line for a name or an address wins, so the image's own come last.
    printf '%s\n' '# Gridburst begins' '127.0.0.1 localhost' "$(tr -d '\r' <"$hosts")" "$nodes" \
        '# Gridburst ends' "$others" >/etc/hosts
}

install_agent() {
    rm -rf "$agent"
    "$python" -I - "$wheel" "$agent" <<'PYTHON'
import sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as wheel:
    wanted = ("gridburst_agents/__init__.py", "gridburst_agents/node/")
    wheel.extractall(sys.argv[2], [name for name in wheel.namelist() if name.startswith(wanted)])
PYTHON
    printf '%s\n' "#!$python -Es" 'from gridburst_agents.node.main import main' 'main()' \
        >"$agent/gridburst-node"
    chmod 755 "$agent/gridburst-node"
    "$python" -m compileall -q "$agent"
    install -m 755 "$here/gridburst-node" /usr/local/bin/
    install -m 644 "$here"/systemd/* /etc/systemd/system/
    systemctl enable gridburst-watchdog.timer
}

# It would put the node's own name on loopback, and make a default user who may use sudo freely.
configure_cloud_init() {
    mkdir -p /etc/cloud/cloud.cfg.d
    printf '%s\n' 'manage_etc_hosts: false' 'users: []' >/etc/cloud/cloud.cfg.d/99-gridburst.cfg
}

fail() {
    echo "$1" >&2
    exit 1
}

main
