import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import command, record
from mcap.reader import make_reader

import khepera
from khepera.agents.maps.c_header import summands
from khepera.agents.policy import Policy
from khepera.agents.runner import Runner

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsanitize=undefined", "-fno-sanitize-recover"]
C_BOARD = """
#include <stdio.h>
static unsigned long now;
int board_proximity(int sensor) { return sensor; }
int board_light(int sensor) { return 480 + sensor; }
void board_set_speeds(long left, long right) { printf("%lu %ld %ld\\n", now, left, right); now += 20; }
unsigned long board_milliseconds(void) { return now; }
void board_sleep(unsigned long milliseconds) { now += milliseconds; }
"""
C_MAIN = """
#include <stdio.h>
#include "policy.h"
int main(void) {
    khepera_state state;
    int proximity[KHEPERA_SENSORS], light[KHEPERA_SENSORS], i, arrived;
    long speeds[2];
    khepera_start(&state);
    while (scanf("%ld %ld", &speeds[0], &speeds[1]) == 2) {
        for (i = 0; i < KHEPERA_SENSORS; i++) if (scanf("%d", &proximity[i]) != 1) return 1;
        for (i = 0; i < KHEPERA_SENSORS; i++) if (scanf("%d", &light[i]) != 1) return 1;
        arrived = khepera_step(&state, proximity, light, speeds);
        printf("%ld %ld %d\\n", speeds[0], speeds[1], arrived);
    }
    return 0;
}
"""


def test_mcap_reads_back_with_its_own_library(log, tmp_path):
    khepera.export(log, tmp_path / "log.mcap")
    command("export", log, "--out", tmp_path / "log.mcap")
    with open(tmp_path / "log.mcap", "rb") as file:
        schemas, _, messages = zip(*make_reader(file).iter_messages(), strict=True)
    steps, loaded = [json.loads(message.data) for message in messages], khepera.load_log(log)
    assert [[step[f"light{i}"] for i in range(8)] for step in steps] == loaded.light.tolist()
    assert [step["left"] for step in steps] == loaded.speeds[:, 0].tolist()
    assert json.loads(schemas[0].data)["properties"].keys() == steps[0].keys()
    assert messages[10].log_time - messages[0].log_time == 10**9


@pytest.mark.parametrize(
    ("model", "robot"),
    [
        ("khepera1", {}),
        ("khepera2", {"proximity": {"dead": [1]}, "light": {"dead": [4]}}),
        ("khepera3", {"light": {"rises": True}}),
    ],
)
def test_the_c_header_acts_as_python_does_on_a_whole_log(tmp_path, model, robot):
    policy = khepera.train(record(tmp_path / "log", 3000, {"robot": robot}, model=model), tmp_path / "policy")
    log = khepera.load_log(record(tmp_path / "other unit", 4500, {"robot": robot}, model=model, seed=5))
    khepera.export(tmp_path / "policy", tmp_path / "policy.h")
    assert "#include" not in (tmp_path / "policy.h").read_text()
    (tmp_path / "main.c").write_text(C_MAIN)
    subprocess.run(["cc", *STRICT, "main.c"], cwd=tmp_path, check=True)
    ring = log.dialect.ring
    rows = np.hstack([log.last_speeds, log.proximity[:, :ring], log.light[:, :ring]])
    printed = subprocess.check_output([tmp_path / "a.out"], input=" ".join(map(str, rows.ravel())), text=True)
    assert "reflexes and not its map" in (tmp_path / "policy.h").read_text()

    def agreement(q):
        runner = Runner(khepera.load_agent(Policy(policy.metadata, policy.arrays | {"q": q.astype(np.float32)})))
        seen = runner.perceive(log.proximity, log.light, log.last_speeds)
        speeds = runner.agent.actions[runner.agent.action_values(seen.cues, seen.light, seen.speeds).q.argmax(axis=1)]
        same = np.loadtxt(printed.splitlines()) == np.column_stack([speeds, seen.cues.arrived])
        assert seen.cues.arrived.any() and (~same[:, 2]).sum() <= 2
        return same.all(axis=1).mean()

    # Rounding may tip a tie. The smaller tables tip a few more.
    both, obstacle, light = summands(policy.arrays["q"]).values()
    assert agreement(both[:, :, None] + obstacle[:, None] + light) > 0.995
    assert agreement(policy.arrays["q"]) > 0.95


def test_tables_of_pairs_are_found_again_in_their_sum():
    random = np.random.default_rng(0)
    q = sum(random.normal(size=shape) for shape in ((5, 6, 1, 3), (5, 1, 3, 3), (1, 6, 3, 3)))
    both, obstacle, light = summands(q).values()
    gaps, found = np.diff(q).ravel(), np.diff(both[:, :, None] + obstacle[:, None] + light).ravel()
    assert found / found.std() == pytest.approx(gaps / gaps.std(), abs=1e-3)


def test_the_example_stops_its_wheels_when_no_lamp_is_found_and_all_fits_in_64_kb(log, tmp_path):
    khepera.train(log, tmp_path / "policy")
    khepera.export(tmp_path / "policy", tmp_path / "policy.h")
    (tmp_path / "board.c").write_text(C_BOARD)
    example = Path(__file__).parents[2] / "examples" / "on_board.c"
    subprocess.run(["cc", *STRICT, "-I.", example, "board.c"], cwd=tmp_path, check=True)
    run = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True)
    *driven, last = np.loadtxt(run.stdout.splitlines()).tolist()
    assert (run.returncode, last, len(driven)) == (1, [60_000, 0, 0], 600) and np.any(np.array(driven)[:, 1:])
    subprocess.run(["cc", "-O2", "-c", "-I.", example], cwd=tmp_path, check=True)
    assert (tmp_path / "on_board.o").stat().st_size < 64_000


def test_only_the_default_method_exports_to_c(log, tmp_path):
    khepera.train(log, tmp_path / "paper", method="paper")
    assert (
        "Only the method kohonen" in command("export", tmp_path / "paper", "--out", tmp_path / "p.h", expect=1).stderr
    )
