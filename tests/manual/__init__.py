"""The README, docs/, the man page and the completions agree with the product."""
