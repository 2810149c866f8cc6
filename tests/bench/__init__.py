"""Benchmarks. Each rows_*.py file adds rows to the table that ./dev bench prints: see docs/testing.md."""
from .frame import Comparison, Figure, Table, row
from .measure import cpu_seconds, cpu_share, pss, requests_per_second, take_turns, time_command
