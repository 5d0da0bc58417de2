"""The history: one row for each call, and totals that outlive the rows, in SQLite or PostgreSQL.

It is apart from the ledger, and no call waits for it. `writer` queues entries and stores them from a
thread, through `changes`, which holds every statement that writes. `service.History` runs a report in a
thread with a `reader.Reader`, which holds every statement that reads. The tables are in `migrations/`.
"""
