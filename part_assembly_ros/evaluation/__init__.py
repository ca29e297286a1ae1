"""Scoring an answer against a known assembly. No method imports this."""
