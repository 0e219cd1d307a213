"""What a guest gets of secrets and of git's own files."""
