"""No text makes a route fail."""

import inspect
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_q import train
from stream_q.simulator.house import House
from tests.support import tank
from tests.support.plant import planning, plant

pytest.importorskip("starlette")

from stream_q.dashboard.access import Access
from stream_q.dashboard.api import Api
from stream_q.dashboard.server import serving
from tests.dashboard.test_dashboard import get

PARTS = ["temp", "door", "x0", "x1", "open", "=", ",", "..", " ", "[", "]", "{", "}", '"', ":", "("]
PARTS += ["14", "-1", "0", "2", "19.5", "1e999", "nan", "9" * 30, "\0", "é", "+", "m", "1e300", "²"]
WHOLE = ["0001-01-01", "9999-12-31T23:59", "9" * 400 + "w", "[" * 2000, "9" * 5000, "pinned", "now"]
WHOLE += ["temp=19.5,door=open", "x0=1e300,x1=0", "x0=a,x1=b", "x0=-inf..inf,x1=1", "5,0.5", "14,"]
TEXT = st.one_of(
    st.lists(st.sampled_from(PARTS), max_size=7).map("".join),
    st.sampled_from(WHOLE),
    st.text(max_size=5),
)
TABLES = ["labels", "bins", "model", "living"]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    data = tmp_path_factory.mktemp("routes") / "data"
    with plant(data, planning()) as running:
        running.run(House(), 0.1)
    train(data, [[0, 0, 1, "a", 0], [[1, 2], 1, 0, 0, 1]], table="labels", grid="2x2", actions=4)
    bins = {"temp": {"low": 15, "high": 25, "count": 10}, "door": {}}
    train(data, [[[12, "open"], 0, 1, [19, "shut"], 0]], table="bins", bins=bins, method="plan")
    train(data, tank.log(40), table="model", **tank.SETTINGS)
    with serving(data, Access(), 0) as url:
        yield url


@pytest.mark.parametrize("route", Api.ROUTES)
@settings(max_examples=60)
@given(data=st.data())
def test_no_text_gives_a_server_error(route, url, data):
    names = list(inspect.signature(getattr(Api, route)).parameters)[1:]
    asked = {"table": data.draw(st.sampled_from(TABLES))} if "table" in names else {}
    asked |= {"state": data.draw(TEXT)} if "state" in names else {}
    for name in data.draw(st.lists(st.sampled_from([*names, "other"]), max_size=2)):
        asked[name] = data.draw(TEXT)
    status, body = get(f"{url}api/{route}?{urlencode(asked)}")
    assert status in (200, 400, 404), body
