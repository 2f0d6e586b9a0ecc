"""Plans for files that can't move, so that a worker computes only the files that it holds."""

from codedcast.planning.placement.planner import assign_workers, plan_on_placement

__all__ = ["assign_workers", "plan_on_placement"]
