from alembic import context

from gridburst.store.workloads import WorkloadRow  # which imports every other table

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=WorkloadRow.metadata,
    render_as_batch=True,  # SQLite cannot alter a column in place
)
with context.begin_transaction():
    context.run_migrations()
