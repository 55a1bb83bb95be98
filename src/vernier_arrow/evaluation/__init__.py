"""The evaluator, the streaming evaluator, the scorer and their results."""
