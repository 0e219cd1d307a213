"""Other people's test suites and everyday jobs, in the sandbox. See docs/reference/compatibility.md."""
