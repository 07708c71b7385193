"""No queue, however odd, stops renewals."""

import io
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from hypothesis import given
from hypothesis import strategies as st

from gridburst.autoscaler.decision.decide import decide
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.autoscaler.isolation import decide_regardless
from gridburst.budget.scopes import Balances
from gridburst.cluster.instances import Instance, Power
from gridburst.common.alarms import Alarms
from gridburst.config import validate
from gridburst.grid.qstat import parse_queue
from tests.autoscaler.decision.builders import CONFIG, node
from tests.world.world import BUGS, NOON, POOL, SETTINGS

SITE = validate(SETTINGS | {"pool": [POOL | {"memory": "4GiB", "resources": {"gpu": 1}}]}, None)
STAMP = f"{datetime.fromtimestamp(NOON - 60, UTC):%Y-%m-%dT%H:%M:%S}"

NUMBERS = ["0", "1", "2", "-1", "0.5", "1e400", "nan", "INFINITY", "9" * 30, "4G", "1:2:3:4", ""]
odd = st.sampled_from(NUMBERS) | st.text("\x1b[31m\x00<>&]'\"?!-:,*|é0", max_size=8)
escaped = odd.map(lambda text: text.replace("&", "&amp;").replace("<", "&lt;"))
ranges = st.sampled_from(["1-10:2", "1-2147483647:1", "5-1:1", "1-3:0", "2-", "-4", "2,4-6"])


def element(tag, values, attribute=""):
    return values.map(lambda value: f"<{tag}{attribute}>{value}</{tag}>")


extras = st.one_of(
    *(element("hard_request", escaped, f' name="{name}"') for name in [*CONFIG.complexes, "new"]),
    *(element("requested_pe", escaped | ranges, f' name="{pe}"') for pe in ("mpi", "pairs", "*")),
    *(element(tag, escaped) for tag in ("JB_project", "hard_req_queue", "predecessor_jobs_req")),
    element("tasks", escaped | ranges),
)


@st.composite
def rows(draw, states):
    """The number and the place are Grid Engine's own. All else may come from a user."""
    state = draw(st.sampled_from(states))
    return (
        f'<job_list state="{"pending" if "q" in state else "running"}">'
        f"<JB_job_number>{draw(st.integers(1, 9))}</JB_job_number>"
        f"<JB_name>{draw(escaped)}</JB_name><JB_owner>ann</JB_owner><state>{state}</state>"
        f"<{(tag := 'JB_submission_time' if 'q' in state else 'JAT_start_time')}>{STAMP}</{tag}>"
        f"<slots>{draw(st.just('1') | escaped)}</slots>"
        f"{''.join(draw(st.lists(extras, max_size=3)))}</job_list>"
    )


@given(
    running=rows(["r", "t", "dr"]), pending=st.lists(rows(["qw", "qw", "hqw", "Eqw"]), max_size=6)
)
def test_a_busy_nodes_lease_is_renewed_whatever_is_in_the_queue(running, pending):
    host = "<name>all.q@n1</name><slots_used>1</slots_used><slots_total>2</slots_total>"
    xml = (
        f"<job_info><queue_info><Queue-List>{host}{running}</Queue-List></queue_info>"
        f"<job_info>{''.join(pending)}</job_info></job_info>"
    )
    queue = replace(parse_queue(io.StringIO(xml), ["all.q"], UTC), config=CONFIG)
    busy, _ = node(age=600, lease=700, reports_busy=True)
    instance = Instance(busy.instance_id, busy.id, busy.pool, Power.ON, busy.meter.started_at)
    snapshot = Snapshot(NOON, Balances.empty(SITE.budget, {}), queue, (instance,), (busy,))

    decision = decide_regardless(partial(decide, settings=SITE), snapshot, SITE.scaling, Alarms())
    (lease,) = decision.leases
    assert lease.until > NOON + SITE.scaling.interval + SITE.scaling.closing_seconds
    assert BUGS.take() == []  # nor did it need the fallback
