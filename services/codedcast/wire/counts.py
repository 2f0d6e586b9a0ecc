"""Adding up what was counted."""

from codedcast.wire import pb


def add_counts(total: pb.Counts, more: pb.Counts) -> None:
    for field, value in more.ListFields():
        setattr(total, field.name, getattr(total, field.name) + value)
