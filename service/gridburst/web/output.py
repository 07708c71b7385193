"""A job's output: a page that follows its end, and a download."""

from collections.abc import AsyncIterator
from functools import partial

from fastapi import Response
from fastapi.responses import StreamingResponse

from gridburst.api.context import Name
from gridburst.api.jobs import SignedOffset, TaskNumber
from gridburst.api.turns import in_turn, take_turn
from gridburst.common.errors import NotFound
from gridburst.grid.engine import Part
from gridburst.jobs import operations as jobs
from gridburst.jobs.output import Output, Stream, read_output
from gridburst.web.frame import TheVisit
from gridburst.web.routing import page_router

PAGE_BYTES = 64 * 1024

router = page_router()


@router.get("/jobs/{id}/output")
@in_turn
def output_page(
    visit: TheVisit,
    id: Name,
    task: TaskNumber = None,
    stream: Stream = "stdout",
    offset: SignedOffset = -PAGE_BYTES,
) -> Response:
    job = jobs.get_job(visit.site.database, visit.caller, id)
    output, missing = Output(job.id, task, stream), None
    try:
        part = read_output(visit.site, visit.caller, output, offset, PAGE_BYTES)
    except NotFound as error:
        if job.finished_at or job.plain:
            raise
        part, missing = Part(b"", 0, 0), error  # the page waits for the file
    return visit.page(
        "output.html",
        job=job,
        output=output,
        part=part,
        text=part.content.decode(errors="replace"),
        missing=missing,
        follows=offset < 0,
        earlier=max(part.offset - PAGE_BYTES, 0),
    )


@router.get("/jobs/{id}/output.txt")
async def download(
    visit: TheVisit, id: Name, task: TaskNumber = None, stream: Stream = "stdout"
) -> Response:
    """Send the file as long as it is now. The user's other requests have their turns meanwhile."""
    read = partial(read_output, visit.site, visit.caller, Output(id, task, stream))
    first = await take_turn(visit.caller, partial(read, 0))

    async def parts() -> AsyncIterator[bytes]:
        yield (part := first).content
        while part.content and part.end < first.file_size:
            part = await take_turn(visit.caller, partial(read, part.end))
            yield part.content

    name = ".".join(str(each) for each in (id, task, stream, "txt") if each)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(parts(), media_type="text/plain", headers=headers)
