"""A finite-difference checker of commands that shares nothing with the limiter."""

import csv

import numpy as np

from .product import shared

# rad/s² and rad/s³, by a word in the joint's name. The rest are the hands'.
DEFAULTS = {"arm": (15, 500), "body": (3, 100), "neck": (10, 300)}


def north_limits():
    """Names, then lower, upper, velocity, acceleration and jerk for each joint."""
    with shared("north-joint-limits.csv").open() as file:
        rows = list(csv.DictReader(file))
    names = [row["name"] for row in rows]
    urdf = [
        [float(row[key]) for key in ("lower_rad", "upper_rad", "velocity_rad_s")] for row in rows
    ]
    ours = [next((DEFAULTS[w] for w in DEFAULTS if w in name), (120, 4000)) for name in names]
    return names, *np.hstack([urdf, ours]).T


def assert_within_limits(commands, rate):
    _, lower, upper, *bounds = north_limits()
    assert commands.dtype == np.float64
    assert ((lower <= commands) & (commands <= upper)).all()
    # The robot rests before the first command and after the last.
    held = np.pad(commands, ((3, 3), (0, 0)), mode="edge")
    for order, bound in enumerate(bounds, start=1):
        peak = np.abs(np.diff(held, order, axis=0)).max(axis=0) * rate**order
        assert (peak <= bound).all(), f"derivative {order} of joint {(peak / bound).argmax()}"
