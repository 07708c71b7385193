from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field, field_validator

from gridburst.api.context import TheCaller, TheSite
from gridburst.workloads import classifier
from gridburst_agents.survey.posts import MAX_CLASSES, MAX_LABEL_CHARACTERS, MAX_POST_CHARACTERS

MOST_POSTS = 1000
MOST_CHARACTERS = 500_000

router = APIRouter(tags=["workloads"])


class Posts(BaseModel):
    model_config = ConfigDict(extra="forbid")

    posts: list[Annotated[str, Field(max_length=MAX_POST_CHARACTERS)]] = Field(
        min_length=1, max_length=MOST_POSTS
    )
    flag: list[Annotated[str, Field(max_length=MAX_LABEL_CHARACTERS)]] = Field(
        default=[], max_length=MAX_CLASSES, description="the labels that the model is to flag"
    )
    threshold: float = Field(
        default=0.5, gt=0, le=1, description="what their scores must add up to"
    )
    notify: bool = Field(default=False, description="send flagged posts to the webhook and to you")

    @field_validator("posts")
    @classmethod
    def _are_few_enough(cls, posts: list[str]) -> list[str]:
        if sum(map(len, posts)) > MOST_CHARACTERS:
            raise ValueError(f"the limit is {MOST_CHARACTERS:,} characters in all; send fewer")
        return posts


@router.post("/classify")
def classify_posts(site: TheSite, caller: TheCaller, asked: Posts) -> classifier.Classification:
    """Label posts with the promoted model. 409 means that the service has none that it can use."""
    found = classifier.classify(site, asked.posts, asked.flag, asked.threshold)
    if asked.notify:
        classifier.report_flagged(site, caller, asked.posts, found)
    return found
