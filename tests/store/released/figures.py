"""What people see of a site's database, for comparing one version's reading with another's."""

from pydantic_core import to_jsonable_python

from gridburst.control import jobs, money, operate, plans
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
    listed = jobs.list_jobs(site, ADMIN, None, EVERYTHING).items
    return to_jsonable_python(
        {
            "budgets": money.budgets(site, ADMIN),
            "spend": money.spend(site, ADMIN),
            "export": money.ledger_csv(site, ADMIN, None, None).splitlines(),
            "approvals": money.list_approvals(site, ADMIN, None, EVERYTHING).items,
            "nodes": operate.list_nodes(site, True, EVERYTHING).items,
            "jobs": listed,
            "tasks": [jobs.list_tasks(site, ADMIN, job.id, None, EVERYTHING) for job in listed],
            "plan": plans.get_plan(site, ADMIN, "p1"),
        }
    )
