"""Whether the approvers have been notified of a request. They have, of all that exist."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column(
        "approvals", sa.Column("announced", sa.Boolean(), nullable=False, server_default=sa.true())
    )
