"""Commands that set Gridburst up at a real site, and remove it again."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gridburst.cli.output import Json, cell, print_json, say
from gridburst.cli.service import Config, read_settings
from gridburst.common.errors import GridburstError, Invalid
from gridburst.common.units import counted

if TYPE_CHECKING:
    from gridburst.setup.installation import Item

PANEL = "Setting up"

app = typer.Typer()
grid = typer.Typer(help="Change the cell for cloud nodes, or back.", no_args_is_help=True)
app.add_typer(grid, name="grid", rich_help_panel=PANEL)

Yes = Annotated[bool, typer.Option("--yes", help="Make the changes without asking.")]


@app.command(rich_help_panel=PANEL)
def init(
    stack: Annotated[Path, typer.Option(help="The saved `aws cloudformation describe-stacks`.")],
    image: Annotated[str, typer.Option(help="The id that `packer build` printed.")],
    out: Annotated[Path, typer.Option(help="A new file.")] = Path("gridburst.toml"),
    as_json: Json = False,
) -> None:
    """Write a commented settings file, from this shell's cell and the stack's outputs."""
    from gridburst.setup.first_settings import first_settings

    text = first_settings(stack, image)
    try:
        with out.open("x") as file:
            file.write(text)
    except FileExistsError:
        raise Invalid(f"{out} exists. Move it, or choose another --out.") from None
    say(as_json, {"path": str(out)}, f"Wrote {out}. Read it, then run `gridburst grid install`.")


@grid.command()
def install(
    config: Config = None,
    user: Annotated[str, typer.Option(help="Whom the service runs as.")] = "gridburst",
    hosts_file: Annotated[Path, typer.Option(help="For the nodes' names.")] = Path("/etc/hosts"),
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Show, and then make, the changes that the cell lacks. It is safe to run again."""
    from gridburst.cloud.account import Account
    from gridburst.setup.installation import Installation

    settings = read_settings(config)
    subnets = [subnet.network for subnet in Account(settings.cloud).subnets(settings.subnets)]
    _confirm_and_apply(Installation(settings).install(user, subnets, hosts_file), yes, as_json)


@grid.command()
def uninstall(config: Config = None, yes: Yes = False, as_json: Json = False) -> None:
    """Show, and then undo, every change that `grid install` has made."""
    from gridburst.setup.installation import Installation

    _confirm_and_apply(Installation(read_settings(config)).uninstall(), yes, as_json)


@app.command(rich_help_panel=PANEL)
def doctor(
    config: Config = None,
    user: Annotated[
        list[str] | None, typer.Option(help="Try a submission as this user. May be repeated.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check the site, changing nothing. Run it as the service's user."""
    from gridburst.auth import tokens
    from gridburst.setup.doctor import examine
    from gridburst.site import Site

    findings = []
    with Site.visit(read_settings(config)) as site:
        members = {row.user for row in tokens.list_tokens(site.database) if not row.revoked_at} - {
            "root"
        }
        for finding in examine(site, user or sorted(members)):
            findings.append(finding._asdict())
            if not as_json:
                print(f"{'ok' if finding.ok else 'FAILED':6} {finding.check:12}", end=" ")
                print(cell("", finding.found) + (f"\n{'':20}{finding.fix}" if finding.fix else ""))
    if as_json:
        print_json({"items": findings})
    if failed := [each["check"] for each in findings if not each["ok"]]:
        raise GridburstError(f"{counted(len(failed), 'check')} failed: {', '.join(failed)}.")


def _confirm_and_apply(work: Sequence["Item"], yes: bool, as_json: bool) -> None:
    texts = [item.text for item in work]
    if not as_json:
        print("\n".join(texts) or "There is nothing to change.")
    asks = work and not (yes or as_json) and sys.stdin.isatty()
    if made := yes or bool(asks and typer.confirm(f"\nMake {counted(len(work), 'change')}?")):
        for item in work:
            item.carry_out()
    if work or as_json:
        text = "Done." if made else "Nothing was changed. Add --yes to make these changes."
        say(as_json, {"changes": texts, "made": made}, text)
