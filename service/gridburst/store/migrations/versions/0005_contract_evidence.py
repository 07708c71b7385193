"""When each contract's reservation was last seen to be usable."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    column = sa.Column("confirmed_at", INTEGER, nullable=False, server_default="0")
    op.add_column("market_contracts", column)
