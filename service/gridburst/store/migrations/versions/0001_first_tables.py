"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "approvals",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("jobs", sa.JSON(), nullable=False),
        sa.Column("buys", sa.Text(), nullable=False),
        sa.Column("amounts", sa.JSON(), nullable=False),
        sa.Column("ceilings", sa.JSON(), nullable=False),
        sa.Column("created_at", INTEGER, nullable=False),
        sa.Column("expires_at", INTEGER, nullable=False),
        sa.Column("closed_at", INTEGER, nullable=True),
        sa.Column("closed_by", sa.Text(), nullable=True),
        sa.Column("done_if_approved", INTEGER, nullable=True),
        sa.Column("done_if_denied", INTEGER, nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_approvals")),
    )
    op.create_index(op.f("ix_approvals_state"), "approvals", ["state"], unique=False)
    op.create_table(
        "events",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("at", INTEGER, nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=True),
        sa.Column("message", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_events")),
    )
    op.create_index(op.f("ix_events_subject"), "events", ["subject"], unique=False)
    op.create_table(
        "nodes",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("number", INTEGER, nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("subnet", sa.Text(), nullable=False),
        sa.Column("slots", INTEGER, nullable=False),
        sa.Column("resources", sa.JSON(), nullable=False),
        sa.Column("spot", sa.Boolean(), nullable=False),
        sa.Column("price_per_hour", INTEGER, nullable=False),
        sa.Column("billing_seconds", INTEGER, nullable=False),
        sa.Column("launched_at", INTEGER, nullable=False),
        sa.Column("request", sa.JSON(), nullable=True),
        sa.Column("calls", INTEGER, nullable=False),
        sa.Column("called_at", INTEGER, nullable=False),
        sa.Column("instance_id", sa.Text(), nullable=True),
        sa.Column("host", sa.Text(), nullable=True),
        sa.Column("payer_job", INTEGER, nullable=False),
        sa.Column("payer_user", sa.Text(), nullable=False),
        sa.Column("payer_project", sa.Text(), nullable=True),
        sa.Column("lease_until", INTEGER, nullable=False),
        sa.Column("told_until", INTEGER, nullable=False),
        sa.Column("settled_until", INTEGER, nullable=False),
        sa.Column("ended_at", INTEGER, nullable=True),
        sa.Column("end_cause", sa.Text(), nullable=True),
        sa.Column("enrolment_hash", sa.Text(), nullable=True),
        sa.Column("secret_hash", sa.Text(), nullable=True),
        sa.Column("beats", INTEGER, nullable=False),
        sa.Column("heard_at", INTEGER, nullable=True),
        sa.Column("reports_busy", sa.Boolean(), nullable=False),
        sa.Column("fault", sa.Text(), nullable=True),
        sa.Column("closed_because", sa.Text(), nullable=True),
        sa.Column("console", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_nodes")),
    )
    op.create_index(op.f("ix_nodes_instance_id"), "nodes", ["instance_id"], unique=False)
    op.create_index(op.f("ix_nodes_number"), "nodes", ["number"], unique=False)
    op.create_index(op.f("ix_nodes_state"), "nodes", ["state"], unique=False)
    op.create_table(
        "notices",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("at", INTEGER, nullable=False),
        sa.Column("to", sa.Text(), nullable=True),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("link", sa.Text(), nullable=False),
        sa.Column("attempts", INTEGER, nullable=False),
        sa.Column("due_at", INTEGER, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_notices")),
    )
    op.create_index(op.f("ix_notices_due_at"), "notices", ["due_at"], unique=False)
    op.create_table(
        "plans",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("deadline", INTEGER, nullable=False),
        sa.Column("cap", INTEGER, nullable=True),
        sa.Column("stages", sa.JSON(), nullable=False),
        sa.Column("submissions", sa.JSON(), nullable=True),
        sa.Column("quoted_at", INTEGER, nullable=False),
        sa.Column("quotes", sa.JSON(), nullable=False),
        sa.Column("accepted", sa.JSON(), nullable=True),
        sa.Column("terms", sa.JSON(), nullable=True),
        sa.Column("answers", INTEGER, nullable=False),
        sa.Column("stage", INTEGER, nullable=False),
        sa.Column("jobs_due", INTEGER, nullable=False),
        sa.Column("rerun_tasks", sa.Text(), nullable=True),
        sa.Column("task_limit", INTEGER, nullable=False),
        sa.Column("estimate", sa.JSON(), nullable=False),
        sa.Column("forecast", sa.JSON(), nullable=True),
        sa.Column("trouble", sa.String(32), nullable=True),
        sa.Column("question", sa.Text(), nullable=True),
        sa.Column("asked_at", INTEGER, nullable=True),
        sa.Column("alternatives", sa.JSON(), nullable=False),
        sa.Column("stuck_hosts", sa.JSON(), nullable=False),
        sa.Column("on_stuck", sa.String(32), nullable=True),
        sa.Column("on_failure", sa.String(32), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_plans")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_plans_state"), "plans", ["state"], unique=False)
    op.create_index(op.f("ix_plans_user_quoted_at"), "plans", ["user", "quoted_at"], unique=False)
    op.create_table(
        "rests",
        sa.Column("pool", sa.Text(), nullable=False),
        sa.Column("subnet", sa.Text(), nullable=False),
        sa.Column("until", INTEGER, nullable=False),
        sa.Column("refusals", INTEGER, nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("pool", "subnet", name=op.f("pk_rests")),
    )
    op.create_table(
        "samples",
        sa.Column("at", INTEGER, autoincrement=False, nullable=False),
        sa.Column("waiting", INTEGER, nullable=True),
        sa.Column("running", INTEGER, nullable=True),
        sa.Column("nodes", INTEGER, nullable=False),
        sa.Column("spent", INTEGER, nullable=False),
        sa.Column("committed", INTEGER, nullable=False),
        sa.Column("limit", INTEGER, nullable=False),
        sa.PrimaryKeyConstraint("at", name=op.f("pk_samples")),
    )
    op.create_table(
        "site",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("installation", sa.Text(), nullable=False),
        sa.Column("listener_key", sa.Text(), nullable=True),
        sa.Column("listener_certificate", sa.Text(), nullable=True),
        sa.Column("epoch", INTEGER, nullable=False),
        sa.Column("nodes_made", INTEGER, nullable=False),
        sa.Column("paused_because", sa.Text(), nullable=True),
        sa.Column("failed_boots", INTEGER, nullable=False),
        sa.Column("offered_at", sa.JSON(), nullable=False),
        sa.Column("ticked_at", INTEGER, nullable=True),
        sa.Column("report", sa.JSON(), nullable=True),
        sa.Column("verdicts", sa.JSON(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_site")),
    )
    op.create_table(
        "tokens",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("role", sa.String(32), nullable=False),
        sa.Column("created_at", INTEGER, nullable=False),
        sa.Column("revoked_at", INTEGER, nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tokens")),
        sa.UniqueConstraint("hash", name=op.f("uq_tokens_hash")),
    )
    op.create_table(
        "interruptions",
        sa.Column("grid_id", INTEGER, nullable=False),
        sa.Column("task", INTEGER, nullable=False),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("at", INTEGER, nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("requeued", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["node"], ["nodes.id"], name=op.f("fk_interruptions_node")),
        sa.PrimaryKeyConstraint("grid_id", "task", "node", name=op.f("pk_interruptions")),
    )
    op.create_table(
        "jobs",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("workdir", sa.Text(), nullable=False),
        sa.Column("cap", INTEGER, nullable=True),
        sa.Column("plan", INTEGER, nullable=True),
        sa.Column("idempotency_key", sa.Text(), nullable=True),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("submission", sa.JSON(), nullable=True),
        sa.Column("understood", sa.JSON(), nullable=False),
        sa.Column("grid_id", INTEGER, nullable=True),
        sa.Column("watched", sa.Boolean(), nullable=False),
        sa.Column("in_queue", sa.JSON(), nullable=False),
        sa.Column("task_counts", sa.JSON(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("accounting_offset", INTEGER, nullable=False),
        sa.Column("submitted_at", INTEGER, nullable=False),
        sa.Column("attempted_at", INTEGER, nullable=False),
        sa.Column("missing_since", INTEGER, nullable=True),
        sa.Column("cancelled_at", INTEGER, nullable=True),
        sa.Column("finished_at", INTEGER, nullable=True),
        sa.ForeignKeyConstraint(["plan"], ["plans.id"], name=op.f("fk_jobs_plan")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_jobs")),
    )
    op.create_index(op.f("ix_jobs_grid_id"), "jobs", ["grid_id"], unique=False)
    op.create_index(op.f("ix_jobs_plan"), "jobs", ["plan"], unique=False)
    op.create_index(op.f("ix_jobs_state_id"), "jobs", ["state", "id"], unique=False)
    op.create_index(op.f("ix_jobs_user_id"), "jobs", ["user", "id"], unique=False)
    op.create_index(
        op.f("ix_jobs_user_idempotency_key"), "jobs", ["user", "idempotency_key"], unique=True
    )
    op.create_index(op.f("ix_jobs_user_state_id"), "jobs", ["user", "state", "id"], unique=False)
    op.create_index(op.f("ix_jobs_watched"), "jobs", ["watched"], unique=False)
    op.create_table(
        "ledger",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("at", INTEGER, nullable=False),
        sa.Column("entry", sa.String(32), nullable=False),
        sa.Column("amount", INTEGER, nullable=False),
        sa.Column("day", INTEGER, nullable=False),
        sa.Column("node", sa.Text(), nullable=True),
        sa.Column("job", INTEGER, nullable=True),
        sa.Column("user", sa.Text(), nullable=True),
        sa.Column("project", sa.Text(), nullable=True),
        sa.Column("scope", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["node"], ["nodes.id"], name=op.f("fk_ledger_node")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ledger")),
    )
    op.create_index(op.f("ix_ledger_day"), "ledger", ["day"], unique=False)
    op.create_index(op.f("ix_ledger_job"), "ledger", ["job"], unique=False)
    op.create_index(op.f("ix_ledger_node"), "ledger", ["node"], unique=False)
    op.create_table(
        "logins",
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("token", INTEGER, nullable=False),
        sa.Column("expires_at", INTEGER, nullable=False),
        sa.ForeignKeyConstraint(["token"], ["tokens.id"], name=op.f("fk_logins_token")),
        sa.PrimaryKeyConstraint("hash", name=op.f("pk_logins")),
    )
    op.create_table(
        "results",
        sa.Column("job", INTEGER, nullable=False),
        sa.Column("task", INTEGER, nullable=False),
        sa.Column("failure", sa.Text(), nullable=True),
        sa.Column("exit_status", INTEGER, nullable=True),
        sa.Column("host", sa.Text(), nullable=True),
        sa.Column("conclusive", sa.Boolean(), nullable=False),
        sa.Column("runtime", INTEGER, nullable=False),
        sa.ForeignKeyConstraint(["job"], ["jobs.id"], name=op.f("fk_results_job")),
        sa.PrimaryKeyConstraint("job", "task", name=op.f("pk_results")),
    )
