import shutil

import pytest

from gridburst_agents.survey.folder import Survey
from gridburst_agents.survey.summary import summarise
from tests.survey.builders import surveyed


@pytest.fixture(scope="session")
def finished_once(tmp_path_factory):
    survey = surveyed(tmp_path_factory.mktemp("finished"))
    summarise(survey)
    return survey.folder


@pytest.fixture
def finished(finished_once, tmp_path):
    """A survey of the sample, which the test may change."""
    return Survey(shutil.copytree(finished_once, tmp_path / "it's $here"))
