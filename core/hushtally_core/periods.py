"""Periods: the UTC hours, days and weeks that caps and tallies are kept by."""

SECONDS = {"hour": 3600, "day": 86_400, "week": 7 * 86_400}

_FIRST_MONDAY = 4 * 86_400  # 1970-01-05


def period_start(period: str, moment: float) -> int:
    """When the period that holds `moment` began. Both are in seconds since 1970."""
    second = int(moment)
    return second - (second - _FIRST_MONDAY) % SECONDS[period]
