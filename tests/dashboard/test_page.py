"""The page in a browser, as an operator uses it."""

import sqlite3
import time
from contextlib import closing

import pytest

from stream_q.jobs.rollback import rollback
from stream_q.simulator.house import House
from stream_q.store.database import FILE
from tests.query.test_controllers import connect
from tests.support import tank
from tests.support.offline import offline
from tests.support.plant import living, planning, plant
from tests.support.processes import STREAM_Q, run
from tests.support.reference import stream

SCRIPT = "<script>alert(1)</script>"
TOKEN = "a-token-for-the-tests"

pytestmark = pytest.mark.long


@pytest.fixture
def learner(data):
    with offline(data, actions=4) as learner:
        yield learner


def shows(page, selector, text):
    page.wait_for_selector(f"{selector}:has-text({text!r})")


def traces(page, chart):
    return page.evaluate(f"document.getElementById({chart!r}).data")


def test_it_follows_the_stream_and_shows_labels_as_text(page, visit, data):
    with offline(data, actions=["<b>a</b>", "b"]) as learner:
        visit()
        shows(page, "#advice", "No transitions yet")
        learner.commit([SCRIPT, "<b>a</b>", 5, 0, 1], SCRIPT.encode(), b"x" * 300)
        page.get_by_role("button", name=SCRIPT).click()
        shows(page, "#history .legendtext", "<b>a</b>")
        assert page.inner_text("#state") == f"state {SCRIPT}"
        assert SCRIPT in page.inner_text("#rejects")
        assert f"{'x' * 256} … (cut)" in page.inner_text("#rejects")


def test_the_badge_says_when_the_learner_has_no_broker(page, visit, broker, serve):
    learner = serve(broker)
    visit()
    shows(page, "#learner", "learner running")
    broker.kill()
    shows(page, "#learner.bad", "no broker")
    learner.kill()
    shows(page, "#learner", "learner stopped")


def test_old_figures_fade_when_the_server_stalls_and_go_when_it_fails(page, visit, learner):
    visit()
    shows(page, "#applied", "0")
    held = []
    page.route("**/api/status*", lambda route: held.append(route))
    page.wait_for_selector(".stalled #live[aria-pressed=false]")
    assert "figures are old" in page.inner_text("#notice")
    held[0].continue_()
    page.unroute("**/api/status*")
    page.wait_for_selector("body:not(.stalled) #live[aria-pressed=true]")
    visit.stop()
    shows(page, "#notice", "does not answer")
    assert not page.is_visible("#applied")


def test_a_token_that_is_wrong_gets_a_message_and_can_be_typed_again(page, visit, learner):
    visit(token=TOKEN)
    for typed, answer in (
        ("wrong", "not accepted"),
        (TOKEN.replace("-", "\u2013"), "typographic dash"),
    ):
        page.fill("#token", typed)
        page.press("#token", "Enter")
        shows(page, "#notice", answer)
    page.fill("#token", TOKEN)
    page.press("#token", "Enter")
    page.wait_for_selector("#applied")


def test_the_evidence_starts_where_it_does_and_has_the_best_of_many_actions(page, visit, data):
    with offline(data, actions=60, alpha=1) as learner:
        learner.commit([[0, 0, 0, 0, 1]] * 500)
        learner.commit([[2**60 + 1, action, action - 99, 0, 1] for action in range(1, 60)])
    visit(f"#table=default&state={2**60 + 1}")
    shows(page, "#change-count", "59 changes of its best action; the last 8")
    best = traces(page, "history")[-1]
    assert (
        best["name"],
        [(x, y) for x, y in zip(best["x"], best["y"], strict=True) if y is not None],
    ) == ("59", [(559, -40)])
    assert page.inner_text("#evidence tr:nth-child(2)").split()[:2] == ["59", "-40"]
    page.click("#more-changes")
    page.wait_for_selector("#changes tr:nth-child(60)")


def test_large_labels_are_not_rounded_or_cut_where_they_differ(page, visit, data):
    with offline(data, actions=[2**60 + 1]) as learner:
        learner.commit([["x" * 300 + end, 2**60 + 1, 1, 0, 1] for end in "ab"])
    visit()
    shows(page, "#states", str(2**60 + 1))
    assert [text[-1] for text in page.locator("#states button").all_inner_texts()[:2]] == ["a", "b"]


def test_losses_are_explained_and_are_not_this_tables_rejects(page, visit, learner):
    learner.commit(*[b"junk"] * 9, topic="stream-q/other/transitions")
    learner.commit(*({"source": "a", "seq": 0, "transitions": [[0, 0, r, 0, 1]]} for r in (1, 2)))
    visit()
    shows(page, "#loss-list", "reused its numbers")
    assert "9\tmessages fitted no table" in page.inner_text("#loss-list")
    assert (page.inner_text("#rejected"), page.get_attribute("#rejected", "class")) == ("0", None)


def test_an_import_a_rollback_and_damage_are_announced(page, visit, data, tmp_path):
    (tmp_path / "q.json").write_text("[[0.5, 0]]")
    run("train", "--from", tmp_path / "q.json", "--data", data)
    visit()
    shows(page, "#advice", "values were imported")
    with offline(data) as learner:
        learner.commit([[0, 0, 1, 0, 1]] * 5)
    rollback(data, "default", 2)
    shows(page, "#advice", "rolled back to 2")
    with closing(sqlite3.connect(data / FILE)) as db, db:
        db.execute("UPDATE journal SET checksum = 1")
    with page.expect_response(lambda response: response.status == 500):
        shows(page, "#notice", "damaged")


def test_the_overview_has_trouble_first_and_can_be_searched(page, visit, learner, monkeypatch):
    learner.commit(*[[0, 0, 1, 0, 1]] * 60, topic=lambda i: f"stream-q/t{i:02}/transitions")
    learner.commit([0, 0, 1, 0, 1], b"junk", topic="stream-q/Z\u00fcrich/transitions")
    learner.finish()
    learner.dispatcher.note_connected(True)
    visit()
    shows(page, "#tables-summary", "62 tables, 1 in trouble")
    assert page.inner_text("#tables tr:nth-child(2)").split()[:2] == ["Z\u00fcrich", "rejecting"]
    page.fill("#tables-search", "zurich ")
    shows(page, "#tables-matching", "1, page 1 of 1")
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 600)
    shows(page, "#tables", "silent")
    page.click("#tables a")
    shows(page, "#rejected", "1")


def test_the_address_keeps_the_table_the_moment_and_the_state(page, visit, learner, data):
    learner.commit(stream(99, states=5))
    run("tag", "good", "--at", 40, "--data", data)
    visit()
    page.click("#states [data-state='3']")
    page.fill("#at", "good")
    page.press("#at", "Enter")
    shows(page, "#moment", "40 of 99")
    page.reload()
    shows(page, "#moment", f"40 of 99, {time.strftime('%d/%m/%Y', time.gmtime())}")
    assert page.inner_text("#states [aria-pressed=true]") == "3"
    page.fill("#slider", "50")
    shows(page, "#applied", "50")
    page.click("#live")
    shows(page, "#applied", "99")


def test_the_keyboard_paging_and_search_work_on_a_live_table(page, visit, learner):
    learner.commit([[state, 0, 1, state, 1] for state in ["Z\u00fcrich", *range(20)]])
    visit()
    page.focus("#states [data-state='3']")
    learner.commit([[3, 0, 1, 3, 1]] * 9)  # which moves it to the top
    shows(page, "#applied", "30")
    page.keyboard.press("Enter")
    shows(page, "#state", "state 3")
    page.evaluate("for (const _ of [1, 2]) document.getElementById('states-next').click()")
    shows(page, "#states-matching", "page 2 of 2")
    assert "page=2" in page.url
    for typed in ("zurich ", "1", "Zu\u0308rich"):
        page.fill("#states-search", typed)
        shows(page, "#states-matching", "11, page" if typed == "1" else "1, page 1 of 1")


def test_a_binned_table_finds_a_reading_and_draws_its_policy(page, visit, data):
    bins = {"t": {"low": 18, "high": 22, "count": 4}, "door": {}}
    with offline(data, actions="idle,heat", bins=bins, fallback="idle") as learner:
        learner.commit([[19.2, "open"], "heat", 1, [20.5, "shut"], 0])
    visit()
    page.fill("#states-search", "19.5")
    shows(page, "#states-matching", "1, page")
    page.fill("#states-search", "21.5")
    shows(page, "#states", "t=21..22, which has not been visited")
    assert page.locator("#bins button").all_inner_texts() == ["idle", "heat", *["idle"] * 6]
    assert page.locator("#bins .unvisited").count() == 7
    assert "falls back to idle" in page.inner_text("#bins-key")


def test_a_model_shows_its_predictions_its_policy_and_what_it_expects(page, visit, data):
    with offline(data, **tank.SETTINGS) as learner:
        learner.commit(tank.log(600))
    visit()
    page.evaluate("location.hash = 'table=default&state=2,0.5'")
    shows(page, "#expectation", "After open it expects x0=")
    shows(page, "#predictions", "the reward")
    assert {"open", "close"} <= set(page.locator("#bins button").all_inner_texts())


def test_a_controller_shows_its_time_line_its_days_and_a_verdict(page, visit, data):
    with plant(data, living(mode="trial", block="2h")) as running:
        running.run(House(), 1)
    visit()
    shows(page, "#verdict", "In a trial of 5 pairs")
    assert page.inner_text("#mode") == "trial"
    assert {"temp", "the device", "baseline", "policy"} <= {
        t["name"] for t in traces(page, "timeline")
    }
    assert [trace["name"] for trace in traces(page, "days")] == ["policy", "baseline"]
    page.click("#states button")
    shows(page, "#expectation", "it expects")


def test_a_controller_that_plans_ahead_shows_its_plan_and_savings(page, visit, data):
    with plant(data, planning()) as running:
        running.run(House(), 3.1)
        connect(running)
        visit()
        shows(page, "#verdict", "it would have saved")
        shows(page, "#saved", "% to ")
        names = {trace["name"] for trace in traces(page, "timeline")}
        assert {"the plan", "its doubt", "a limit", "as predicted"} <= names
        assert page.is_hidden("#states-card")
        assert page.is_hidden("#bins-card")
    shows(page, "#standing", "unknown: learner stopped")
    assert "the plan" not in {trace["name"] for trace in traces(page, "timeline")}


def test_a_large_grid_has_a_key_and_a_list_and_scrolling_it_selects_nothing(page, visit, data):
    with offline(data, actions=4, grid="60x60") as learner:
        learner.commit(stream(200))
    page.set_viewport_size({"width": 390, "height": 800})
    visit()
    cell = page.locator("#grid [data-state='3']")
    assert cell.bounding_box()["width"] >= 22
    assert ("↓\naction 1" in page.inner_text("#grid-key"), page.is_visible("#states-search")) == (
        True,
        True,
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    cell.dispatch_event("pointerdown")
    assert "state=" not in page.url
    cell.tap()
    page.wait_for_selector("#grid [data-state='3'][aria-pressed=true]")


def test_the_charts_follow_a_switch_to_dark(page, visit, learner):
    learner.commit(stream(200))
    visit()
    page.wait_for_selector("#reward svg")
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("#reward .gridlayer path[style*='rgb(44, 54, 66)']", state="attached")


def test_the_demo_is_still_learning_when_the_page_opens(page, spawn):
    demo = spawn(*STREAM_Q, "demo", "--dashboard", "--port", 0, env={"BROWSER": "true"})
    page.goto(demo.expect("#table=default").log.split()[-1])
    page.wait_for_selector("#applied:not(:text-is('0'))")
    assert int(page.inner_text("#applied")) < 300
