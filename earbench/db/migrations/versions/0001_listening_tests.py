"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "earbench_audio",
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("wav", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("hash", name=op.f("pk_earbench_audio")),
    )
    op.create_table(
        "earbench_studies",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("method", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("is_imported", sa.Boolean(), nullable=False),
        sa.Column("is_open", sa.Boolean(), nullable=False),
        sa.Column("is_screened", sa.Boolean(), nullable=False),
        sa.Column("preview_key", sa.Text(), nullable=False),
        sa.Column("design", sa.JSON(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_earbench_studies")),
        sa.UniqueConstraint("name", name=op.f("uq_earbench_studies_name")),
    )
    op.create_table(
        "earbench_cells",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("clip", sa.Text(), nullable=False),
        sa.Column("system", sa.Text(), nullable=True),
        sa.Column("versus", sa.Text(), nullable=True),
        sa.Column("load", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["earbench_studies.id"], name=op.f("fk_earbench_cells_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_earbench_cells")),
    )
    op.create_index(op.f("ix_earbench_cells_study_id"), "earbench_cells", ["study_id"])
    op.create_table(
        "earbench_listeners",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("is_preview", sa.Boolean(), nullable=False),
        sa.Column("key", sa.Text(), nullable=True),
        sa.Column("code", sa.Text(), nullable=True),
        sa.Column("arrival", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("started_at", sa.Double(), nullable=True),
        sa.Column("seen_at", sa.Double(), nullable=True),
        sa.Column("use_votes", sa.Boolean(), nullable=True),
        sa.ForeignKeyConstraint(
            ["study_id"], ["earbench_studies.id"], name=op.f("fk_earbench_listeners_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_earbench_listeners")),
        sa.UniqueConstraint("key", name=op.f("uq_earbench_listeners_key")),
        sa.UniqueConstraint("study_id", "label", name=op.f("uq_earbench_listeners_study_id_label")),
    )
    op.create_table(
        "earbench_stimuli",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("system", sa.Text(), nullable=False),
        sa.Column("clip", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("audio_hash", sa.Text(), nullable=True),
        sa.Column("seconds", sa.Double(), nullable=True),
        sa.Column("metrics", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(["audio_hash"], ["earbench_audio.hash"], name=op.f("fk_earbench_stimuli_audio_hash")),
        sa.ForeignKeyConstraint(
            ["study_id"], ["earbench_studies.id"], name=op.f("fk_earbench_stimuli_study_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_earbench_stimuli")),
        sa.UniqueConstraint(
            "study_id", "role", "system", "clip", name=op.f("uq_earbench_stimuli_study_id_role_system_clip")
        ),
    )
    op.create_index(op.f("ix_earbench_stimuli_audio_hash"), "earbench_stimuli", ["audio_hash"])
    op.create_table(
        "earbench_trials",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("listener_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("cell_id", sa.Integer(), nullable=True),
        sa.Column("plan", sa.JSON(), nullable=False),
        sa.Column("answered_at", sa.Double(), nullable=True),
        sa.Column("answer", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("heard_share", sa.Double(), nullable=True),
        sa.Column("passed", sa.Boolean(), nullable=True),
        sa.Column("remark", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["cell_id"], ["earbench_cells.id"], name=op.f("fk_earbench_trials_cell_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["listener_id"], ["earbench_listeners.id"], name=op.f("fk_earbench_trials_listener_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_earbench_trials")),
        sa.UniqueConstraint("listener_id", "position", name=op.f("uq_earbench_trials_listener_id_position")),
        sa.UniqueConstraint("token", name=op.f("uq_earbench_trials_token")),
    )
    op.create_index(op.f("ix_earbench_trials_cell_id"), "earbench_trials", ["cell_id"])
    op.create_table(
        "earbench_votes",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("listener_id", sa.Integer(), nullable=False),
        sa.Column("trial_id", sa.Integer(), nullable=True),
        sa.Column("stimulus_id", sa.Integer(), nullable=False),
        sa.Column("versus_id", sa.Integer(), nullable=True),
        sa.Column("scale", sa.Text(), nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["listener_id"], ["earbench_listeners.id"], name=op.f("fk_earbench_votes_listener_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["stimulus_id"], ["earbench_stimuli.id"], name=op.f("fk_earbench_votes_stimulus_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["trial_id"], ["earbench_trials.id"], name=op.f("fk_earbench_votes_trial_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["versus_id"], ["earbench_stimuli.id"], name=op.f("fk_earbench_votes_versus_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_earbench_votes")),
    )
    op.create_index(op.f("ix_earbench_votes_listener_id"), "earbench_votes", ["listener_id"])
    op.create_index(op.f("ix_earbench_votes_stimulus_id"), "earbench_votes", ["stimulus_id"])
    op.create_index(op.f("ix_earbench_votes_trial_id"), "earbench_votes", ["trial_id"])
    op.create_index(op.f("ix_earbench_votes_versus_id"), "earbench_votes", ["versus_id"])
