"""What a user of the trapbox command sees."""
