"""Budgets, rate limits and daily totals. `service.Budgets` is the way in.

`admission` reserves a `Hold` for a call, which is then charged and closed. `accounts` says which balances a
call touches, `amounts` how much, and `messages` what a refused caller is told. `long_holds` outlive the
process, `lapses` tells of the holds that nobody closed, and `balances` is for operators.
"""
