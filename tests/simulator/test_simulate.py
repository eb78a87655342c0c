import json
from itertools import pairwise

import numpy as np
import pytest

from stream_q import open_table, query
from stream_q.core.grid import Grid
from stream_q.simulator.gridworld import GridWorld, read_map
from tests.support.processes import ROOT, STREAM_Q, applied, run, run_json, wait_for
from tests.support.reference import grid_run, grid_step, grid_values


@pytest.mark.long
def test_the_demo_equals_a_sequential_run_and_finds_a_best_path(data):
    done = run_json("demo", "--data", data)
    assert (done["avg_reward"], done["avg_steps"], done["transitions"]) == (4.424, 8.8, 26_203)
    assert open_table(data).q.tolist() == grid_run().tolist()
    assert (len(done["path"]), done["goal_reached"]) == (9, True)
    exact = grid_values(0.9)
    for state, following in pairwise(5 * row + column for row, column in done["path"]):
        action = open_table(data).best(state)["action"]
        assert grid_step(state, action)[0] == following
        assert exact[state, action] == pytest.approx(exact[state].max())


def test_the_demo_draws_its_policy_and_keeps_off_a_real_learner(broker, serve, data):
    serve(broker)
    shown = run("demo", "--episodes", 200, "--broker", broker.url).stdout
    assert "[G]" in shown
    assert "Try next" in shown
    assert (query.table_names(data), applied(data)) == (["default"], 0)


@pytest.mark.parametrize("index", range(4))
@pytest.mark.long
def test_separate_processes_on_a_stock_broker_give_the_known_tables(
    reference_data, start_broker, serve, data, index
):
    expected = json.loads((reference_data / "expected/gridworld.json").read_text())[index]
    broker = start_broker()
    serve(broker, "--gamma", expected["gamma"], "--states", 25)
    done = run_json("simulate", "--broker", broker.url)
    for key in ("episodes", "transitions", "avg_reward", "avg_steps", "path"):
        assert done[key] == expected[key]
    assert run_json("export", "--data", data)["q"] == expected["q"]


@pytest.mark.long
def test_the_run_is_the_same_when_the_broker_is_killed_twice(broker, serve, spawn, data):
    serve(broker, "--states", 25)
    actor = spawn(*STREAM_Q, "simulate", "--broker", broker.url)
    for count in (5000, 15_000):
        wait_for(lambda count=count: applied(data) > count)
        broker.kill()
        broker.start()
    assert actor.popen.wait(120) == 0
    assert "4.424" in actor.log
    assert (applied(data), open_table(data).q.tolist()) == (26_203, grid_run().tolist())


@pytest.mark.long
def test_several_actors_feed_one_table(broker, serve, spawn, data):
    serve(broker)
    command = (*STREAM_Q, "simulate", "--broker", broker.url, "--episodes", 150, "--json", "--seed")
    actors = [spawn(*command, seed) for seed in (1, 2)]
    assert [actor.popen.wait(60) for actor in actors] == [0, 0]
    assert applied(data) == sum(json.loads(actor.log)["transitions"] for actor in actors)
    assert query.status(data)["episodes"] == 300


def test_a_missing_or_unfit_learner_is_reported(broker, serve):
    assert "No learner answers" in run("simulate", "--broker", broker.url, code=1).stderr
    serve(broker, actions=3)
    assert "--actions 4" in run("simulate", "--broker", broker.url, code=1).stderr


def test_a_map_is_read_as_people_type_it(tmp_path):
    path = tmp_path / "map.txt"
    path.write_bytes("\ufeff\r\ns f #\r\n\r\nx . g \r\n".encode())
    assert read_map(path) == Grid(("S.#", "H.G"))
    assert run_json("demo", "--map", path, "--episodes", 100)["path"] == [
        [0, 0],
        [0, 1],
        [1, 1],
        [1, 2],
    ]
    path.write_text("S..\n.G\n")
    assert "row 2 has 2 cells" in run("demo", "--map", path, code=2).stderr


def test_a_slip_goes_sideways():
    world, rng = GridWorld(slip=0.5), np.random.default_rng(0)
    cells = [world.step((2, 2), 0, rng)[0] for _ in range(1000)]
    assert set(cells) == {(1, 2), (2, 1), (2, 3)}
    assert 450 < cells.count((1, 2)) < 550


def test_an_episode_is_cut_at_200_steps(tmp_path, data):
    (tmp_path / "map").write_text("S#G")
    done = run_json("demo", "--map", tmp_path / "map", "--episodes", 2, "--data", data)
    assert (done["transitions"], done["goal_reached"], query.status(data)["episodes"]) == (
        400,
        False,
        2,
    )


class TestGymnasium:
    @pytest.fixture(autouse=True)
    def installed(self):
        pytest.importorskip("gymnasium")

    def test_an_environment_is_learned_and_scored(self, data):
        options = ("--env-arg", "is_slippery=false", "--episodes", 500, "--epsilon", 0.5)
        assert (
            run_json("demo", "--env", "FrozenLake-v1", *options, "--data", data)["greedy_return"]
            == 1
        )
        assert query.layout(open_table(data)).path[-1] == (3, 3)

    def test_a_box_of_whole_numbers_has_one_action_for_each(self, data):
        run("demo", "--env", "tests.support.worlds:Switch-v0", "--episodes", 30, "--data", data)
        assert open_table(data).actions == [0, 1]

    def test_masks_and_time_limits_are_honoured(self, data):
        import gymnasium

        run(
            "demo",
            "--env",
            "Taxi-v4",
            "--episodes",
            1,
            "--epsilon",
            1,
            "--trials",
            1,
            "--data",
            data,
        )
        rows = list(
            map(json.loads, run("export", "--transitions", "--data", data).stdout.splitlines())
        )
        mask = gymnasium.make("Taxi-v4").unwrapped.action_mask
        assert (len(rows), rows[-1]["truncated"], rows[-1]["done"]) == (200, True, False)
        assert all(mask(row["state"])[row["action"]] for row in rows)
        assert rows[0]["next_actions"] == np.flatnonzero(mask(rows[0]["next_state"])).tolist()

    @pytest.mark.parametrize(("name", "size"), [("Dict", 3), ("Nested", 4), ("Board", 6)])
    def test_compound_observations_become_flat_states(self, data, name, size):
        options = ("--episodes", 5, "--trials", 1, "--data", data)
        run("demo", "--env", f"tests.support.worlds:{name}-v0", *options, cwd=ROOT)
        assert {len(state) for state in open_table(data).states} == {size}

    def test_an_observation_too_large_for_a_state_is_refused_as_such(self):
        done = run("demo", "--env", "tests.support.worlds:Picture-v0", cwd=ROOT, code=2)
        assert "7,056 numbers" in done.stderr

    def test_tuples_and_binned_observations_become_states(self, broker, serve, data):
        serve(broker, "--config", ROOT / "examples/cartpole.toml", actions=None)
        options = ("--broker", broker.url, "--episodes", 5, "--trials", 2)
        run("simulate", "--env", "CartPole-v1", "--table", "cartpole", *options)
        assert "angle=" in open_table(data, "cartpole").states[0]
        run("demo", "--env", "Blackjack-v1", *options, "--data", data / "cards")
        assert len(open_table(data / "cards").states[0]) == 3


def test_a_table_takes_a_changed_map_but_not_another_world(broker, serve, tmp_path):
    def simulate(text, code):
        (tmp_path / "map").write_text(text)
        options = ("--map", tmp_path / "map", "--episodes", 1, "--broker", broker.url)
        return run("simulate", *options, code=code).stderr

    serve(broker)
    simulate("S.\n.G", 0)
    simulate("SH\n.G", 0)
    assert "another world" in simulate("S..G", 1)
