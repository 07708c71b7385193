"""A survey's options. They need no scikit-learn, so the service can validate them too."""

from pathlib import Path

from pydantic import BaseModel

from gridburst_agents.survey.folder import Survey
from gridburst_agents.survey.grid import Grid
from gridburst_agents.survey.posts import read_labelled
from gridburst_agents.survey.scripts import write_scripts


class Recipe(BaseModel):
    """Each field is an option of `survey run`."""

    data: Path
    text: str
    label: str
    out: Path
    grid: Grid = Grid()
    seed: int = 0
    encoding: str = "utf-8"

    def prepare(self) -> tuple[Survey, list[int]]:
        """Check the posts and write the folder. Also return the lines that were skipped."""
        labelled = read_labelled(self.data, self.text, self.label, self.encoding)
        survey = Survey.prepare(self.out, self.data.name, labelled.posts, self.grid, self.seed)
        write_scripts(survey)
        return survey, labelled.skipped_lines
