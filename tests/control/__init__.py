"""Long-lived sandboxes: the control protocol, and the verbs that speak it."""
