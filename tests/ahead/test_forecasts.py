"""Lists of prices, as the services that send them write them."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from stream_q.simulator.house import PRICE, START
from tests.support.plant import meter, planning, plant, temp

HOUR = 3600


def iso(hours, zone=UTC):
    return datetime.fromtimestamp(START + hours * HOUR, zone).isoformat()


def rates(*prices, first=0):
    return [{"start": iso(first + n), "value": price} for n, price in enumerate(prices)]


def table(**source):
    found = planning(clock=None)
    found["inputs"]["price"] = {"topic": PRICE, "forecast": True} | source
    return found


def prices(running, hours):
    """In the middle of each hour."""
    found = []
    for _ in range(hours):
        running.wait(HOUR / 2)
        found.append(running.controller._watch.senses.inputs["price"].value)
        running.wait(HOUR / 2)
    return found


PARIS = timezone(timedelta(hours=1))
FORMS = {
    "a list": ({}, rates(1, 2, 3)),
    "out of order": ({}, rates(1, 2, 3)[::-1]),
    "an object": ({}, {iso(0): 1, iso(1): "2", iso(2): 3}),
    "Unix seconds": ({}, [{"start": START + n * HOUR, "value": n + 1} for n in range(3)]),
    "two days": ({"field": ["today", "next"]}, {"today": rates(1, 2), "next": rates(3, first=2)}),
    "no tomorrow yet": ({"field": ["today", "next"]}, {"today": rates(1, 2, 3), "next": None}),
    "its own keys and zone": (
        {"field": "rates", "forecast": {"time": "startsAt", "value": "price.total"}},
        {"rates": [{"startsAt": iso(n, PARIS), "price": {"total": n + 1}} for n in range(3)]},
    ),
    "in cents": ({"scale": 0.01}, rates(100, 200, 300)),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_input_is_the_entry_that_covers_now(data, form):
    source, payload = FORMS[form]
    with plant(data, table(**source)) as running:
        running.say((PRICE, payload), old=True)
        assert prices(running, 4) == [1, 2, 3, None]


def test_news_adds_to_what_is_known_and_outlasts_a_restart(data):
    with plant(data, table()) as running:
        running.say((PRICE, rates(1, 2, 3)), temp(21), meter(0))
        running.say((PRICE, rates(7, 8, first=2)))
    with plant(data, table()) as running:
        assert prices(running, 5) == [1, 2, 7, 8, None]


@pytest.mark.parametrize("junk", ["", "[", "0.3", "[1, 2]", '[{"start": "soon"}]', "[" * 10**5])
def test_what_is_no_forecast_leaves_the_last_one(data, junk):
    with plant(data, table()) as running:
        running.say((PRICE, rates(1, 2)), (PRICE, junk))
        assert prices(running, 2) == [1, 2]


def test_a_missing_hour_has_no_price(data):
    with plant(data, table()) as running:
        running.say((PRICE, rates(1, 2, 3) + rates(6, 7, first=5)))
        assert prices(running, 7) == [1, 2, 3, None, None, 6, 7]
