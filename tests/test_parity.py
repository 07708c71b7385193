from types import SimpleNamespace

from gridburst.config import validate
from gridburst.setup.parity import foreign_programs, unmounted

MOUNTS = [{"path": path, "source": f"files:{path}"} for path in ("/home", "/data/genomes")]
SETTINGS = validate({"mount": MOUNTS}, None)


def test_a_shared_file_system_that_nodes_have_no_part_of_is_named():
    table = """/dev/sda1 / ext4 rw 0 0
nfsd /proc/fs/nfsd nfsd rw 0 0
files:/home /home/ann nfs4 rw 0 0
files:/data /data nfs rw 0 0
mds:/s /scratch lustre rw 0 0"""
    assert unmounted(SETTINGS, table) == ["/scratch"]


def test_programs_that_are_on_no_mount_nor_in_the_image_are_named():
    shown = {
        "-sconf": {"load_sensor": "/opt/a.sh,/home/b.sh", "mailer": "/usr/bin/mail"},
        "-sq": {
            "prolog": "root@/opt/pro /x,[@gpu=/opt/gpu]",
            "shell": "/bin/csh",
            "epilog": "NONE",
        },
    }
    cell = SimpleNamespace(show=lambda flag, *_: shown[flag])
    assert [*foreign_programs(cell, SETTINGS)] == [
        "/opt/a.sh (the load_sensor of the cell)",
        "/opt/pro (the prolog of all.q)",
        "/bin/csh (the shell of all.q)",
    ]
