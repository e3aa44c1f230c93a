"""Printing figures beside their targets."""

import statistics
import time


def figure(name, value, unit="", at_least=None, under=None):
    verdict = ""
    if at_least is not None:
        verdict = f"target: at least {at_least:g}, {'met' if value >= at_least else 'MISSED'}"
    if under is not None:
        verdict = f"target: under {under:g}, {'met' if value < under else 'MISSED'}"
    digits = 0 if value >= 100 else 1 if value >= 10 else 2
    print(f"{name:<68} {value:>10,.{digits}f} {unit:<4} {verdict}".rstrip(), flush=True)


def percentile(values, share):
    ordered = sorted(values)
    return ordered[min(int(len(ordered) * share), len(ordered) - 1)]


async def median_milliseconds(call, rounds=7):
    took = []
    for _ in range(rounds):
        began = time.perf_counter()
        await call()
        took.append((time.perf_counter() - began) * 1000)
    return statistics.median(took)
