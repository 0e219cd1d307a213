"""The gateway by itself, with these tests in the place of the supervisor."""
