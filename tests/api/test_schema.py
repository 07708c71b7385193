"""Requests that are generated from the API's own schema never cause a 5xx."""

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis.strategies import one_of
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error

from gridburst.auth import tokens
from gridburst.server import create_app
from gridburst.store.tables import Role
from tests.world.world import World

EXAMPLES_PER_OPERATION = 150


@pytest.mark.slow
@pytest.mark.lasts(300)
@pytest.mark.timeout(1800)
def test_no_server_error(tmp_path):
    world = World({"state_dir": str(tmp_path)}, local_slots=1, budget={"cap": "0.2"})
    world.accept(world.offer(900, {"tasks": 9, "runtime": 200}), "overrun")
    world.run(200)
    api = schemathesis.openapi.from_asgi("/openapi.json", create_app(world.site))
    operations = [each.ok() for each in api.get_all_operations()]
    assert len(operations) > 25
    for operation in operations:
        _, token = tokens.create_token(world.site.database, world.site.clock, "daemon", Role.ADMIN)
        check(operation, token)


def check(operation, token):
    @given(one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode))
    @settings(max_examples=EXAMPLES_PER_OPERATION, suppress_health_check=list(HealthCheck))
    def call(case):
        headers = {"Authorization": f"Bearer {token}"}
        case.call_and_validate(headers=headers, checks=[not_a_server_error])

    call()
