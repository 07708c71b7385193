from pathlib import Path

from gridburst_agents.survey.folder import Survey
from gridburst_agents.survey.grid import Grid
from gridburst_agents.survey.posts import read_labelled
from gridburst_agents.survey.tasks import run_locally

SAMPLE = Path(__file__).parents[2] / "examples/posts.csv"
POSTS = read_labelled(SAMPLE, "text", "label").posts
GRID = Grid(features="word1-1+char1-3", c=[0.001, 2], class_weight="balanced", percent=50)
ONE_FIT = Grid(features="char1-3", weighting="tf-idf", c=2, class_weight="none", percent=100)


def surveyed(folder, posts=POSTS, grid=GRID, seed=0):
    survey = Survey.prepare(folder, "posts.csv", posts, grid, seed)
    run_locally(survey, 1, lambda: None)
    return survey
