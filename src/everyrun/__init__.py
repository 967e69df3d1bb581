"""Run an AI agent many times on a real database, grade the rows, and report pass^k."""
