"""The ways to have each fault, with the sentence that reports each."""
