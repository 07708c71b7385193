"""Which failures of a submission are refusals, and which options `qsub -verify` hides."""

import pytest

from gridburst.common.errors import Invalid, Unavailable
from gridburst.grid.helper import drmaa_failure
from gridburst.grid.script import HiddenOptions


@pytest.mark.parametrize(
    ("kind", "message", "expected"),
    [
        ("DeniedByDrm", 'unknown resource "commlib error"', Invalid),
        ("TryLater", "only 5 jobs are allowed per user", Invalid),
        ("Authorization", "denied", Invalid),
        ("InvalidArgument", "bad", Invalid),
        ("InvalidAttributeFormat", "bad", Invalid),
        ("InvalidAttributeValue", "bad", Invalid),
        ("ConflictingAttributeValues", "bad", Invalid),
        ("Internal", "Error reading answer list from qmaster", Invalid),
        ("Internal", "job 7 is already in the session", Unavailable),
        ("DeniedByDrm", "error unpacking gdi request: bad format", Unavailable),
        ("DrmCommunication", "failed receiving gdi request response for mid=1", Unavailable),
        ("OutOfMemory", "no memory", Unavailable),
        ("NoActiveSession", "no session", Unavailable),
    ],
)
def test_only_an_unknown_outcome_is_unavailable(kind, message, expected):
    # The real classes can be imported only with libdrmaa.
    failure = drmaa_failure(type(f"{kind}Exception", (Exception,), {})(f"code 1: {message}"))
    assert type(failure) is expected
    assert str(failure).startswith(message)


def test_a_lost_connection_in_another_encoding_is_no_refusal():
    said = b'unable to contact qmaster using port 6444 on host "\xe9"'
    assert type(drmaa_failure(UnicodeDecodeError("utf-8", said, 0, 1, ""))) is Unavailable


@pytest.mark.parametrize(
    ("script", "defaults", "may_name_one"),
    [
        ("#$ -cwd\nsamtools view -@ 8 -jsv\n", "# -jsv /old\n-l h_rt=60\n", False),
        ("#$ -@ defaults\n", "-@ defaults\n", False),
        ("true\n#$-jsv /check\n", "", True),
        ('#$ "-jsv" /check\n', "", True),
        ("", "-cwd -jsv /check\n", True),
        ("", "-@ included\n", True),
        ("#$ -@ $HOME/options\n", "", True),
    ],
)
def test_a_jsv_is_found_wherever_it_may_be_named(
    tmp_path, monkeypatch, script, defaults, may_name_one
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "defaults").write_text(defaults)
    (tmp_path / "included").write_text("-jsv /check\n")
    files = [tmp_path / "absent", tmp_path / "defaults"]
    assert HiddenOptions.find(script, files).jsv == may_name_one
