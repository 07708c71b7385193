#!/bin/bash
# Turn this Debian 12 machine into a node image. Run it as root, on a machine made for the purpose:
#
#   SUBNETS="10.1.0.0/22 10.1.4.0/22" [EXTRAS=survey,train] provision.sh WHEEL LOCK SITE
#
# WHEEL is Gridburst's wheel, LOCK its requirements.txt, and SITE a folder like ./site.
set -euo pipefail
umask 022
export DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8

usage="give the wheel, requirements.txt and the site's folder"
wheel=$(realpath -e "${1:?$usage}")
lock=$(realpath -e "${2:?$usage}")
site=$(realpath -e "${3:?$usage}")
here=$(dirname "$(realpath "$0")")
: "${SUBNETS:?name the subnets that nodes start in, such as 10.1.0.0/22}"

main() {
    grep -q '^[[:space:]]*[0-9]' "$site/hosts" || fail "Name the qmaster in $site/hosts."
    install_system
    bash "$here/install-agent.sh" "$wheel" "$site/hosts"
    install_workloads
    remove_log_ins
    if [[ -e $site/setup.sh ]]; then
        (cd "$site" && bash -euo pipefail setup.sh)
    fi
    [[ -x /usr/local/bin/sge_execd ]] || install_grid_engine
    forget_this_machine
}

install_system() {
    # No daemon starts while its package is being installed.
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod 755 /usr/sbin/policy-rc.d
    apt-get -q update
    install_packages cloud-init locales-all netbase nfs-common openmpi-bin python3-venv \
        systemd-sysv tzdata
    # Nodes have no route to a mirror.
    systemctl mask apt-daily.timer apt-daily-upgrade.timer unattended-upgrades.service
}

install_workloads() {
    local pip=(/opt/gridburst/bin/python -m pip install --quiet --no-cache-dir)
    python3 -m venv /opt/gridburst
    if [[ -n ${EXTRAS:-} ]]; then
        # The lock's versions without its hashes, which would have pip refuse our own wheel.
        "${pip[@]}" --constraint <(grep -o '^[a-z][^\\]*' "$lock") "${wheel}[$EXTRAS]"
    else
        "${pip[@]}" --no-deps --no-index "$wheel"
    fi
}

# Debian's default user may use sudo freely, and so could the cluster's user with the same id.
remove_log_ins() {
    rm -f /etc/sudoers.d/90-cloud-init-users
    for user in admin debian; do
        if getent passwd "$user" >/dev/null; then
            userdel --force --remove "$user"
        fi
    done
    systemctl mask ssh.service ssh.socket
}

install_grid_engine() {
    install_packages gridengine-exec
    for folder in bin lib utilbin; do # Debian has no such links for arm64
        ln -sfn /usr/lib/gridengine "/var/lib/gridengine/$folder/$(/usr/share/gridengine/util/arch)"
    done
    # The agent starts sge_execd once the node is expected. The package brings a mail server along.
    systemctl mask gridengine-exec.service exim4.service exim4-base.timer
}

forget_this_machine() {
    apt-get clean
    rm -rf /usr/sbin/policy-rc.d /var/lib/apt/lists/* /etc/ssh/ssh_host_* /root/.ssh
    rm -f /var/lib/systemd/random-seed /var/lib/dbus/machine-id
    : >/etc/machine-id
    cloud-init clean --logs
}

install_packages() {
    apt-get -q -o DPkg::Lock::Timeout=600 install --yes --no-install-recommends "$@"
}

fail() {
    echo "$1" >&2
    exit 1
}

main
