import pytest

from gridburst_agents.node.accounts import Accounts

PASSWD = "root:x:0:0::/root:/bin/sh\nsge:x:105:105::/:/bin/false\nold:x:1500:1500::/:/bin/sh\n"
GROUP = "root:x:0:\ndisk:x:6:\nusers:x:100:\n"


def account(uid, gid=2000, home="/home/x", **groups):
    return {"uid": uid, "gid": gid, "home": home, "shell": "/bin/bash", "groups": groups}


@pytest.fixture
def etc(tmp_path):
    (tmp_path / "passwd").write_text(PASSWD)
    (tmp_path / "group").write_text(GROUP)
    return tmp_path


def test_users_and_groups_follow_the_images_own_and_replace_the_last_ones(etc):
    accounts = Accounts(etc)
    accounts.install({"gone": account(1999, lab=3000, other=3001)})
    people = {"ann": account(2001, lab=3000, users=100), "old": account(1500, lab=3000)}
    assert accounts.install(people) == []
    assert (etc / "passwd").read_text() == PASSWD + "ann:*:2001:2000::/home/x:/bin/bash\n"
    assert (etc / "group").read_text() == GROUP + "lab:x:3000:ann,old\nusers:x:100:ann\n"


def test_nobody_gets_a_system_groups_rights(etc):
    assert Accounts(etc).install({"ann": account(2001, wheel=6, admins=0)}) == []
    assert (etc / "group").read_text() == GROUP


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("old", account(1501)),
        ("ann", account(105)),
        ("ann", account(2001, gid=6)),
        ("ann", account(2001, home="/h\nx:x:0:0::/:")),
        ("ann", None),
    ],
)
def test_an_account_that_cannot_be_as_on_campus_is_lacking(etc, name, given):
    assert Accounts(etc).install({name: given, "sge": None}) == [name]
    assert (etc / "passwd").read_text() == PASSWD


def test_the_cells_admin_gets_a_system_id_once_and_outlasts_new_accounts(etc):
    accounts = Accounts(etc)
    for name in ("sge", "sgeadmin", "sgeadmin"):
        accounts.add_system_user(name)
    accounts.install({"ann": account(2001)})
    added = (etc / "passwd").read_text().removeprefix(PASSWD).splitlines()
    assert added == ["sgeadmin:*:999:65534::/:/bin/false", "ann:*:2001:2000::/home/x:/bin/bash"]
