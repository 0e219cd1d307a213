"""Copy-on-write mounts, kept sandboxes, diff and apply."""
