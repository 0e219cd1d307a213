"""The parts of test_mixed.py."""
