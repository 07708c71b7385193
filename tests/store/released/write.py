"""Have a release write the databases that later versions must open.

Run it in a checkout of that release, with an empty PostgreSQL database:
`python -m tests.store.released.write FOLDER POSTGRESQL_URL`.
"""

import json
import sqlite3
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from gridburst.budget import answers
from gridburst.store.database import site_row
from tests.store.released.figures import SITE, figures
from tests.world.world import ADMIN, NOON, World


def live(storage):
    """Past midnight, to end with live nodes, an open request and jobs in every state."""
    world = World(storage, start=NOON + 11 * 3600 + 1800, **SITE)
    world.accept(world.offer(4 * 3600, {"runtime": 200, "tasks": 4}), "fastest")
    world.submit(runtime=100, exit_status=3)
    world.submit(runtime=900, h_rt=1000, rerun=True)
    world.submit(runtime=900, h_rt=1000)
    world.grid.qsub(runtime=2400, h_rt=2500, slots=4, project="genomics", owner="nobody")
    world.run(420)
    for box in world.ec2.running():
        if any(job.runtime == 900 for job in world.grid.on(box.host)):
            world.ec2.end(box, "Server.InternalError")
    world.submit(runtime=3000, h_rt=3000, slots=2, cap=100_000)
    world.run(1500)
    for request in world.pending():
        answers.answer(world.site, ADMIN, request.id, approve=True)
    world.grid.qsub(4, runtime=9000, h_rt=9000, slots=2, project="genomics")
    world.run(300)
    assert world.pending() and world.nodes()
    with world.database.write() as session:  # a key has no place in a repository
        site_row(session).listener_key = site_row(session).listener_certificate = None
    return world


def main(folder, url):
    def save(name, world, dump):
        seen = {"now": world.now, "figures": figures(world.site)}
        (folder / f"{name}.json").write_text(json.dumps(seen) + "\n")
        (folder / f"{name}.sql").write_text("".join(f"{line}\n" for line in dump))

    with TemporaryDirectory() as state:
        world = live({"state_dir": state})
        save("sqlite", world, sqlite3.connect(f"{state}/gridburst.db").iterdump())
        world = live({"state_dir": state, "database": url})
        command = ["pg_dump", "--no-owner", "--inserts", url]
        dump = subprocess.check_output(command, text=True).splitlines()
        save("postgres", world, (line for line in dump if line and line[0] not in "-\\"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
