"""What people see of a site's database, for comparing one version's reading with another's."""

from pydantic_core import to_jsonable_python

from gridburst.autoscaler import operations as autoscaler
from gridburst.budget import answers
from gridburst.budget import operations as budgets
from gridburst.jobs import operations as jobs
from gridburst.jobs.search import Filter, find_jobs
from gridburst.plans import operations as plans
from tests.world.world import ADMIN, EVERYTHING, HOURLY, POOL

SITE = {
    "budget": {
        "cap": "9",
        "period": "month",
        "projects": {"genomics": {"cap": "4", "owners": ["nobody"]}},
        "users": {"daemon": {"cap": "8"}},
    },
    "pool": [POOL, HOURLY | {"name": "wide", "slots": 4, "price_per_hour": "1.9"}],
}


def figures(site):
    listed = find_jobs(site.database, ADMIN, Filter(), EVERYTHING).items
    return to_jsonable_python(
        {
            "budgets": budgets.budgets(site, ADMIN),
            "spend": budgets.spend(site, ADMIN, EVERYTHING).items,
            "export": budgets.ledger_csv(site, ADMIN, budgets.THIS_PERIOD).splitlines(),
            "approvals": answers.list_approvals(site, ADMIN, None, EVERYTHING).items,
            "nodes": autoscaler.list_nodes(site, ADMIN, True, EVERYTHING).items,
            "jobs": listed,
            "tasks": [jobs.list_tasks(site, ADMIN, job.id, None, EVERYTHING) for job in listed],
            "plan": plans.get_plan(site.database, ADMIN, "p1"),
        }
    )
