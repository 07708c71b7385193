"""`gridburst vpn`. It imports what it needs when it runs, so other commands start quickly."""

import re
from collections.abc import Callable
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from gridburst.cli.output import Json, say
from gridburst.common.errors import Invalid

if TYPE_CHECKING:
    from gridburst.vpn.description import Tunnel

T = TypeVar("T")

app = typer.Typer()
vpn = typer.Typer(help="Set up the campus end of the VPN.", no_args_is_help=True)
app.add_typer(vpn, name="vpn", rich_help_panel="On any machine")


@vpn.command()
def configure(
    connection: Annotated[
        str,
        typer.Argument(
            help="A file with the JSON of `aws ec2 describe-vpn-connections` or the customer "
            "gateway XML, or an id such as vpn-0a1b2c3d to ask AWS about."
        ),
    ],
    campus: Annotated[str, typer.Option(metavar="CIDR", help="The stack's CampusCidr.")],
    vpc: Annotated[str, typer.Option(metavar="CIDR", help="The stack's VpcCidr.")],
    out: Annotated[
        Path | None, typer.Option(help="Write the files here: /etc, or a folder to copy there.")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="The gateway's campus address, if it is also the qmaster."
        ),
    ] = None,
    user_space: Annotated[
        bool, typer.Option("--user-space", help="For a kernel without IPsec. Slower.")
    ] = False,
    region: Annotated[str | None, typer.Option(help="Where to look for an id.")] = None,
    as_json: Json = False,
) -> None:
    """Show the gateway's strongSwan and FRR configuration, but never its keys, and write it."""
    from gridburst.vpn.gateway import Gateway, write_files

    gateway = Gateway(
        campus=_parsed("--campus", campus, IPv4Network, "10.1.0.0/16"),
        vpc=_parsed("--vpc", vpc, IPv4Network, "10.200.0.0/23"),
        source=None if source is None else _parsed("--source", source, IPv4Address, "10.1.0.1"),
        tunnels=_tunnels(connection, region),
        user_space=user_space,
    )
    files = gateway.files()
    if out:
        write_files(files, out)
    folder = out or Path("/etc")
    items = [
        {"path": str(folder / each.path), "mode": f"{each.mode:04o}", "text": each.public_text}
        for each in files
    ]
    hidden = "A key, which is not shown.\n"
    shown = [f"==> {each['path']} ({each['mode']})\n{each['text'] or hidden}" for each in items]
    ending = f"Wrote {len(files)} files in {out}." if out else "Nothing was written. Add --out."
    say(as_json, {"written": bool(out), "items": items}, "\n".join([*shown, ending]))


def _parsed(option: str, text: str, convert: Callable[[str], T], example: str) -> T:
    try:
        return convert(text)
    except ValueError as error:
        raise Invalid(f"{option} must look like {example}: {error}.") from error


def _tunnels(connection: str, region: str | None) -> "tuple[Tunnel, Tunnel]":
    from gridburst.vpn.description import parse_tunnels, read_tunnels

    if not re.fullmatch(r"vpn-[0-9a-f]{8,17}", connection) or Path(connection).exists():
        return read_tunnels(Path(connection))
    from gridburst.cloud.account import gateway_configuration

    return parse_tunnels(gateway_configuration(connection, region))
