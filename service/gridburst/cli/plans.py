"""Show a plan's options and questions, and take the choice."""

import sys
import time
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any

import typer

from gridburst.cli import client
from gridburst.cli.output import Json, cell, say, show_list
from gridburst.cli.submit import post_once
from gridburst.common.errors import Conflict, Invalid
from gridburst.common.units import about, counted, duration, micros, time_of_day
from gridburst.plans.states import PlanState
from gridburst.plans.wording import LABELS, SOURCES

app = typer.Typer()

PlanId = Annotated[
    str, typer.Argument(metavar="PLAN", help="A plan such as p3, or one of its jobs.")
]


@app.command(rich_help_panel="Jobs")
def plans(
    limit: Annotated[int, typer.Option(min=1, help="How many of the newest.")] = 50,
    as_json: Json = False,
) -> None:
    """List the plans that were accepted with `submit --deadline`."""
    items = client.get_list("/plans", limit)
    if not as_json:
        items = [plan | {"jobs": " ".join(plan["jobs"]), "reason": _latest(plan)} for plan in items]
    show_list(
        as_json, items, ("id", "name", "user", "state", "spent", "jobs", "reason"), "No plans."
    )


@app.command(rich_help_panel="Jobs")
def answer(
    plan: PlanId,
    alternative: Annotated[str | None, typer.Argument(help="Leave out to see them.")] = None,
    as_json: Json = False,
) -> None:
    """Choose what to do about failed tasks, a lost host, or a deadline that is slipping."""
    name = plan if plan.startswith("p") else client.get(f"/jobs/{client.segment(plan)}")["plan"]
    if not name:
        raise Invalid(f"Job {plan} has no plan. Only `submit --deadline` makes one.")
    found = client.get(f"/plans/{client.segment(name)}")
    if alternative:
        found = client.post(f"/plans/{found['id']}/answer", {"alternative": alternative})
        say(as_json, found, f"Chose {alternative} for plan {found['id']}.")
    elif as_json:
        say(as_json, found, "")
    elif found["question"] and sys.stdin.isatty():
        put_question(found)
    else:
        describe(found)


class FollowedPlan:
    """What `await_end` needs to know of a plan, at one moment."""

    def __init__(self, plan: Any) -> None:
        self._plan, asked = plan, plan["question"]
        self.last_job = plan["jobs"][-1]
        self.outlook = plan["forecast"] and outlook(plan["forecast"])
        self.question = asked and (asked["kind"], asked["asked_at"])
        # With a question left open, it may wait for a day after its job has ended.
        self.goes_on = plan["state"] == PlanState.ACTIVE and not asked

    def raise_question(self, may_ask: bool) -> None:
        if may_ask and sys.stdin.isatty():
            put_question(self._plan)
        else:
            text = cell("", self._plan["question"]["text"])
            print(f"{text} See `gridburst answer {self._plan['id']}`.", file=sys.stderr)


def choose(plan: Any, option: str | None, as_json: bool) -> Any | None:
    """Return the plan's first job; or with `--json` and no option, print the offer instead."""
    if as_json and not option:
        say(as_json, plan, "")
        return None
    while True:
        if not as_json:
            describe_offer(plan)
        if not (chosen := option or _asked(plan)):
            raise Invalid("Nothing was submitted. Choose an option, or give it with --option.")
        try:
            return post_once(f"/plans/{plan['id']}/accept", {"option": chosen})
        except Conflict as error:
            if option:
                raise
            print(f"\n{error}\n")
            plan = client.get(f"/plans/{plan['id']}")


def _asked(plan: Any) -> str | None:
    safe = (each for each in plan["options"] if each["meets_deadline"] > each["needs_approval"])
    if not plan["options"]:
        return None
    try:
        chosen = ask(plan["options"], default=next(safe, {"id": "none"})["id"])
    except typer.Abort:
        return None
    return chosen["id"] if chosen else None


def describe(plan: Any) -> None:
    print(f"Plan {plan['id']} is {plan['state']}, and has spent {price(plan['spent'])}.")
    if question := plan["question"]:
        print(cell("", question["text"]))
        _show(question["alternatives"])
        print(f"Choose with: gridburst answer {plan['id']} ID")
    else:
        print(cell("", _latest(plan)))


def describe_offer(plan: Any) -> None:
    for stage in plan["stages"]:
        tasks, each = counted(stage["tasks"], "task"), duration(stage["task_runtime"])
        print(f"{tasks} of {each} ({SOURCES[stage['source']]}).")
    print(f"The deadline is {_time(plan['deadline'])}. {cell('', plan['reason'] or '')}\n")
    _show(plan["options"])


def ask(options: Sequence[Any], default: str = "none") -> Any | None:
    by_id = {option["id"]: option for option in options}
    while (typed := typer.prompt(f"\nWhich ({', '.join(by_id)} or none)", default)) != "none":
        if len(matches := [id_ for id_ in by_id if id_.startswith(typed.strip().lower())]) == 1:
            return by_id[matches[0]]
        print("That is not one of them.")
    return None


def put_question(plan: Any) -> None:
    print(cell("", plan["question"]["text"]))
    _show(alternatives := plan["question"]["alternatives"])
    if chosen := ask(alternatives):
        body = {"alternative": chosen["id"], "cost": chosen["most_cost"]}
        try:
            client.post(f"/plans/{plan['id']}/answer", body)
        except Conflict as error:
            print(error, file=sys.stderr)


def outlook(forecast: Any) -> str:
    if not forecast["finish_at"]:
        return "no end in sight"
    return f"done about {_time(forecast['finish_at'])}, for about {price(forecast['cost'])}"


def price(amount: str) -> str:
    return about(micros(Decimal(amount)))


def _latest(plan: Any) -> str:
    if plan["question"]:
        return f"It asks: {plan['question']['text']}"
    text = outlook(plan["forecast"]) if plan["forecast"] else plan["reason"] or ""
    return f"{text[:1].upper()}{text[1:].rstrip('.')}." if text else ""


def _show(options: Sequence[Any]) -> None:
    columns = ("id", "nodes", "price", "finish", "in_time", "what")
    show_list(False, [_row(option) for option in options], columns, "There is no option.")


def _row(option: Any) -> dict[str, str]:
    least, cost, most = (price(option[name]) for name in ("least_cost", "cost", "most_cost"))
    earliest, finish, latest = (
        _time(option[f"{at}_at"]) for at in ("earliest", "finish", "latest")
    )
    approval = f"; needs approval, to set {price(option['needs'])} aside"
    return {
        "id": option["id"],
        "nodes": f"{option['nodes']} {option['pool'] or ''}" if option["nodes"] else "none",
        "price": f"{cost} ({least} to {most})" if least != most else cost,
        "finish": f"{finish} ({earliest} to {latest})" if earliest != latest else finish,
        "in_time": "yes" if option["meets_deadline"] else "no",
        "what": LABELS[option["id"]] + (approval if option["needs_approval"] else ""),
    }


def _time(moment: str | None) -> str:
    return time_of_day(datetime.fromisoformat(moment).timestamp(), time.time()) if moment else "-"
