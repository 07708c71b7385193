from tests.survey.conftest import finished, finished_once

__all__ = ["finished", "finished_once"]
