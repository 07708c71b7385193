"""The timeouts and the error handling of every call to AWS."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.parsers import ResponseParserError

from gridburst.common.errors import Unavailable

# One attempt only: the controller must see each outcome, and the next tick is the retry.
CONFIG = Config(connect_timeout=5, read_timeout=20, retries={"total_max_attempts": 1})


@contextmanager
def answering(doing: str) -> Iterator[None]:
    """Turn an AWS error into `Unavailable`, with a message that says what was being done."""
    try:
        yield
    except (BotoCoreError, ClientError, ResponseParserError) as error:
        raise Unavailable(f"Could not {doing}: {str(error)[:300]}") from error
