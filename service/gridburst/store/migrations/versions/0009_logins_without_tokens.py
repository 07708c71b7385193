"""Log-ins that no token opened, and one-time links."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("logins", sa.Column("user", sa.Text()))
    op.add_column("logins", sa.Column("is_link", sa.Boolean()))
    op.execute(
        'UPDATE logins SET is_link = false, "user" = '
        '(SELECT tokens."user" FROM tokens WHERE tokens.id = logins.token)'
    )
    with op.batch_alter_table("logins") as logins:
        logins.alter_column("token", existing_type=INTEGER, nullable=True)
        logins.alter_column("user", existing_type=sa.Text(), nullable=False)
        logins.alter_column("is_link", existing_type=sa.Boolean(), nullable=False)
