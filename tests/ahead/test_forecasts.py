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


def span(first, last, value, keys=("start", "end", "value"), spell=iso):
    return dict(zip(keys, (spell(first), last and spell(last), value), strict=True))


def milliseconds(hours):
    return 1000 * (START + hours * HOUR)


def naive(hours):
    return iso(hours)[:16]


OCTOPUS = ("valid_from", "valid_to", "value_inc_vat")
AWATTAR = ("start_timestamp", "end_timestamp", "marketprice")
AMBER = ("start_time", "end_time", "value")
PRINTED = (
    "[{'start': datetime.datetime(2026, 1, 5, 1, 0, tzinfo=zoneinfo.ZoneInfo(key='Europe/Oslo')), "
    "'value': 1}, {'start': datetime.datetime(2026, 1, 5, 1, 0, tzinfo=datetime.timezone.utc), "
    "'value': None}, {'start': datetime.datetime(2026, 1, 4, 21, 0, tzinfo=datetime.timezone("
    "datetime.timedelta(days=-1, seconds=68400))), 'value': 3}]"
)
FEEDS = {
    "long entries, newest first": (
        {"forecast": {"time": "valid_from", "value": "value_inc_vat"}},
        [span(2, 3, 8, OCTOPUS), span(-17, 2, 29, OCTOPUS)],
        [29, 29, 8, None],
    ),
    "an open end": (
        {"forecast": {"time": "valid_from", "value": "value_inc_vat"}},
        [span(1, None, 8, OCTOPUS), span(-9000, 1, 29, OCTOPUS)],
        [29, 8, 8, 8],
    ),
    "a gap": (
        {"forecast": {"time": "start_timestamp", "value": "marketprice"}},
        [span(0, 1, 1, AWATTAR, milliseconds), span(2, 3, 3, AWATTAR, milliseconds)],
        [1, None, 3, None],
    ),
    "an end of its own name": (
        {"forecast": {"end": "until"}},
        [span(0, 3, 1, ("start", "until", "value"))],
        [1, 1, 1, None],
    ),
    "rows of three": ({}, [[START, START + 2 * HOUR, 5]], [5, 5, None, None]),
    "rows of two": ({}, [[milliseconds(n), n] for n in (0, 1, 2)], [0, 1, 2, None]),
    "rows by their places": (
        {"forecast": {"time": "0", "value": "1"}},
        [[milliseconds(n), n, 99] for n in (0, 1, 2)],
        [0, 1, 2, None],
    ),
    "ends alone": (
        {"forecast": {"value": "pv"}},
        [{"period_end": iso(n), "period": "PT60M", "pv": n} for n in (1, 2, 3)],
        [1, 2, 3, None],
    ),
    "ends alone, named as the time, with a gap": (
        {"forecast": {"time": "period_end", "value": "pv"}},
        [{"period_end": iso(n), "pv": n} for n in (1, 2, 5, 6, 7)],
        [1, 2, None, None, 5],
    ),
    "prices that begin and end with 0": (
        {},
        {iso(1): 0, iso(2): 4, iso(3): 0},
        [None, 0, 4, 0, None],
    ),
    "daylight alone": (
        {"field": "watts"},
        {"watts": {naive(1.9): 0, naive(2): 300, naive(3): 0}},
        [0, 0, 300, 0, 0, 0],
    ),
    "two arrays, in a zone of their own": (
        {"field": "hourly", "forecast": {"time": "time", "value": "t2m"}},
        {"utc_offset_seconds": HOUR, "hourly": {"time": [naive(1), naive(2)], "t2m": [4, 5]}},
        [4, 5, None],
    ),
    "as Python prints it": ({}, PRINTED, [1, None, 3, None]),
    "plain hours": (
        {"field": ["tomorrow", "today"]},
        {"today": list(range(24)), "tomorrow": list(range(24, 48))},
        [*range(48), None],
    ),
    "plain quarter hours": ({}, list(range(96)), [2, 6, 10]),
    "too few plain numbers for this day": ({}, list(range(23)), [None]),
}


@pytest.mark.parametrize("feed", FEEDS)
def test_a_feed_is_read_with_its_ends_and_gaps(data, feed):
    source, payload, expected = FEEDS[feed]
    with plant(data, table(**source)) as running:
        running.say((PRICE, payload))
        assert prices(running, len(expected)) == expected


def test_nulls_erase_nothing(data):
    with plant(data, table()) as running:
        running.say((PRICE, rates(1, 2, 3)), (PRICE, rates(9, None, None)))
        assert prices(running, 3) == [9, 2, 3]


def test_a_second_between_two_entries_is_no_gap(data):
    with plant(data, table(forecast={"time": "start_time"})) as running:
        running.say((PRICE, [span(n + 1 / HOUR, n + 1, n, AMBER) for n in (0, 1)]))
        running.wait(HOUR + 0.5)
        assert running.controller._watch.senses.inputs["price"].value == 1


def test_a_retained_list_with_no_date_is_not_taken_for_todays(data):
    with plant(data, table()) as running:
        running.say((PRICE, list(range(24))), old=True)
        assert prices(running, 1) == [None]
        assert any("may be yesterday's" in each for each in running.problems)


AUTUMN = datetime(2026, 10, 24, 22, tzinfo=UTC).timestamp()  # midnight in Paris
WALL = [f"2026-10-25T{hour:02}:00" for hour in (0, 1, 2, 2, 3)]
LOCAL = [{"start": time, "value": n} for n, time in enumerate(WALL)]
AS_OBJECT = "{" + ", ".join(f'"{time}": {n}' for n, time in enumerate(WALL)) + "}"


@pytest.mark.parametrize("payload", [LOCAL, LOCAL[::-1], AS_OBJECT, list(range(25))], ids=range(4))
def test_autumns_repeated_hour_has_two_prices(data, payload):
    config = table()
    config["control"]["timezone"] = "Europe/Paris"
    with plant(data, config, AUTUMN) as running:
        running.say((PRICE, payload))
        assert prices(running, 5) == [0, 1, 2, 3, 4]
