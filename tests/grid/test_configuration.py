"""`qconf`'s output, in the forms that sites write it."""

from gridburst.cluster.complexes import Complex
from gridburst.cluster.configuration import ClusterConfig, Quota
from gridburst.grid.configuration import parse_complexes, parse_queue_rules, parse_quota_sets

COMPLEXES = """\
#name    shortcut type   relop requestable consumable default urgency
#--------------------------------------------------------------------
h_vmem   h_vmem   MEMORY <=    YES         YES        2G      0
gpu      g        INT    <=    FORCED      JOB        0       0
excl     x        BOOL   EXCL  YES         YES        0       1000
slots    s        INT    <=    YES         YES        1       1000
# >#< starts a comment but comments are not saved across edits
"""
QUOTAS = """\
{
   name         fair
   description  "Nobody takes it all"
   enabled      TRUE
   limit        name staff users {@staff,!boss} hosts @cloud to slots=8,gpu=1
   limit        to slots=100
}
{
   name         old
   description  NONE
   enabled      FALSE
   limit        to slots=0
}
"""


def test_complexes_are_per_slot_per_job_or_not_consumed():
    assert parse_complexes(COMPLEXES) == {
        "h_vmem": Complex("<=", "slot", "2G"),
        "gpu": Complex("<=", "job", forced=True),
        "excl": Complex("EXCL"),
        "slots": Complex("<="),
    }


def test_only_enabled_quota_sets_count():
    filters = {"users": ("@staff", "!boss"), "hosts": ("@cloud",)}
    staff = Quota("fair/staff", {"slots": "8", "gpu": "1"}, filters, each=("users",))
    assert parse_quota_sets(QUOTAS) == ((staff, Quota("fair/2", {"slots": "100"})),)


def test_a_queue_is_read_as_it_stands_on_the_pools_hosts():
    fields = {
        "qname": "all.q",
        "qtype": "BATCH INTERACTIVE",
        "pe_list": "smp mpi,[@gridburst.small=smp]",
        "h_rt": "INFINITY,[@old=0:10:0],[@cloud=4:0:0]",
        "complex_values": "NONE,[@old=gpu=1]",
        "xprojects": "secret",
        "rerun": "FALSE,[@gridburst.big=TRUE]",
        "calendar": "NONE,[@old=nights]",
        "initial_state": "default",
        "slots": "1,[@cloud=2]",
    }
    groups = ClusterConfig(host_groups={"@cloud": frozenset(["@gridburst.small"])})
    queue = parse_queue_rules(fields, "@gridburst.small", groups, {})
    assert (queue.environments, queue.values) == ({"smp"}, {"h_rt": "4:0:0"})
    assert (queue.access.barred_projects, queue.reruns) == ({"secret"}, False)
