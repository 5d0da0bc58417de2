"""Warnings to Slack or any webhook as budgets fill. It is imported only where `notify` is set."""
