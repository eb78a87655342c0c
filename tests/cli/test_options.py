import re
import subprocess
import sys

import pytest

from stream_q import open_table
from tests.support.processes import run

LOG = "0,1,1,1,0\n"


def test_a_flag_beats_a_variable_which_beats_the_file(data, tmp_path):
    config = tmp_path / "q.toml"
    config.write_text(
        f'\ufeffdata = "{data}"\r\nActions = [0, 1, "x,y"]\r\nalpha = 0.2\r\ngamma = 0.2\r\n'
        "[train]\r\nalpha-min = 0.2\r\n[tables.t]\r\nalpha_decay = 2\r\n"
    )
    variables = {
        "STREAM_Q_ALPHA": "0.3",
        "STREAM_Q_GAMMA": "0.3",
        "STREAM_Q_CONFIG": str(config),
        "STREAM_Q_JSON": "1",
    }
    assert (
        run("train", "-", "--alpha", 0.4, "--table", "t", input=LOG, env=variables).stdout[0] == "{"
    )
    found = open_table(data, "t").settings
    assert (found.alpha, found.gamma, found.alpha_min, found.alpha_decay) == (0.4, 0.3, 0.2, 2)
    assert found.actions == (0, 1, "x,y")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gama = 1", "Did you mean 'gamma'"),
        ("alpha = ", "line 1"),
        ("[tables.t]\nactoins = 2", "actoins"),
        ("bins = 3", "low = 15"),
        ("actions = 4\n[table.k]\nactions = 2", "[tables.NAME]"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, cause):
    (tmp_path / "q.toml").write_text(text + "\n")
    assert cause in run("serve", "--config", "q.toml", cwd=tmp_path, code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [
        ("status", 1, "--data"),
        ("train nothing.csv", 2, "nothing.csv"),
        ("demo --alpha 0", 2, "alpha"),
        ("simulate --broker http://me:secret@127.0.0.1", 2, "mqtt://HOST"),
        ("serve --actions 2 --table a/b", 2, "table name"),
        ("serve --actions 2 --bin t=1", 2, "15..25/10"),
        ("export --format xls", 2, "parquet"),
    ],
)
def test_a_failure_is_one_line_with_the_next_step(tmp_path, arguments, code, advice):
    (line,) = run(*arguments.split(), cwd=tmp_path, code=code).stderr.splitlines()
    assert advice in line
    assert "secret" not in line


def python(code, *arguments):
    script = f"import sys; from stream_q.cli.main import main; {code}; main()"
    return subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("module", "command", "extra"),
    [
        ("matplotlib", "plot", "plot"),
        ("uvicorn", "dashboard", "dashboard"),
        ("gymnasium", "demo --env X", "gym"),
    ],
)
def test_a_missing_extra_gives_its_install_command(module, command, extra):
    assert (
        f"pip install '.[{extra}]'"
        in python(f"sys.modules['{module}'] = None", *command.split()).stderr
    )


def test_a_query_loads_no_network_or_compiler(data):
    run("train", "-", "--data", data, input=LOG)
    blocked = "sys.modules.update(dict.fromkeys(['paho', 'mqtt5', 'numba', 'asyncio']))"
    assert "action 1" in python(blocked, "best", 0, "--data", data).stdout


def test_a_flag_beats_the_section_of_the_table_that_is_trained(data, tmp_path):
    text = "alpha = 1\ngamma = 0.5\n[tables.default]\nalpha = 0.2\ngamma = 0.2\n"
    (tmp_path / "q.toml").write_text(text)
    run("train", "-", "--config", tmp_path / "q.toml", "--data", data, "--gamma", 0.5, input=LOG)
    assert (open_table(data).settings.alpha, open_table(data).settings.gamma) == (0.2, 0.5)


@pytest.mark.parametrize("name", ["table.json", "table.csv"])
def test_an_export_given_as_a_log_is_pointed_to_its_option(data, tmp_path, name):
    run("train", "-", "--data", data, input=LOG)
    run("export", "-o", tmp_path / name, "--data", data)
    assert "train --from" in run("train", tmp_path / name, "--data", data, code=1).stderr


def test_a_hint_about_rejects_names_the_table(data):
    done = run(
        "train", "-", "--data", data, "--table", "a b", "--skip-bad", input=LOG + "0,1,x,1,0"
    )
    assert "`stream-q rejects --table 'a b'`" in done.stderr


def test_a_broker_on_a_port_that_is_taken_says_what_to_do(broker, tmp_path):
    assert "--port" in run("broker", "--port", broker.port, cwd=tmp_path, code=1).stderr


def test_help_begins_with_the_few_options_that_most_people_need():
    first_panel = run("serve", "--help", env={"COLUMNS": "200"}).stdout.split("╰")[0]
    assert re.findall(r"│ (--[a-z-]+)", first_panel) == [
        "--actions",
        "--method",
        "--config",
        "--data",
        "--broker",
    ]
