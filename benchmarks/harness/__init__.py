"""What the parts share: work, deployment, timing and reporting."""
