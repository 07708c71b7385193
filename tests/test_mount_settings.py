import pytest

from gridburst.common.errors import Invalid
from gridburst.config import validate

HOME = {"path": "/home", "source": "files:/home"}


def test_a_path_is_kept_in_its_plain_form():
    (mount,) = validate({"mount": [HOME | {"path": "//lab/./my data/"}]}, None).mount
    assert mount.path == "/lab/my data"


@pytest.mark.parametrize(
    ("key", "value", "advice"),
    [
        ("path", "home", "a full path"),
        ("path", "/", "a full path"),
        ("path", "/home/..", "a full path"),
        ("source", "--all", "it as in /etc/fstab"),
        ("options", "", "it as in /etc/fstab"),
    ],
)
def test_a_mount_that_could_not_work_is_refused(key, value, advice):
    with pytest.raises(Invalid, match=rf"mount\.1\.{key}: write {advice}"):
        validate({"mount": [HOME | {key: value}]}, None)
