from alembic import context

from gridburst.store import market_tables  # noqa: F401
from gridburst.store.tables import SiteRow

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=SiteRow.metadata,
    render_as_batch=True,  # SQLite cannot alter a column in place
)
with context.begin_transaction():
    context.run_migrations()
