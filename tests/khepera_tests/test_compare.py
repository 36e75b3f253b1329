import csv
import importlib
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import COMMAND, command, default_signals, record, wait_until

import khepera
from khepera.agents import registry
from khepera.agents.reactive.q_learners import QTable
from khepera.cli.options import varied
from khepera.errors import FileError, SettingsError, TrainingError
from khepera.evaluation.comparison import LearningCurve, Run
from khepera.evaluation.intervals import mean_over_seeds, share_over_seeds, wilson_interval
from khepera.evaluation.trials import Trials
from khepera.experiments import runs
from khepera.experiments.digests import code_of
from khepera.experiments.plan import setups_of
from khepera.perception.features import CELLS, cells_of
from khepera.reports import csv_tables

SMALL = {"seeds": 2, "steps": 700, "trials": 10}
SWEEP = {"paper.map": [[3, 3], [5, 5]], "paper.discount": [0.5, 0.95]}  # The last run uses the maps of the one before.


@pytest.fixture(scope="module")
def sweep():
    return khepera.compare(["paper"], vary=SWEEP, **SMALL)


@pytest.mark.parametrize("model", ["khepera1", "khepera3", "khepera4"])
def test_a_shared_log_is_the_one_that_collect_records(model, tmp_path):
    recorded = khepera.load_log(record(tmp_path / "log", 400, model=model, seed=3))
    (setup,) = setups_of(["paper"], {}, khepera.load_settings(model=model), [], None, None, None)
    quick = runs.explored(setup, 400, 3)
    assert pd.DataFrame(quick).drop(columns="time").equals(pd.DataFrame(recorded).drop(columns="time"))


def test_each_run_of_a_sweep_scores_as_it_would_alone(sweep, tmp_path):
    table = pd.DataFrame(sweep.runs)
    assert list(table)[:5] == ["method", "seed", "success", *SWEEP] and len(table) == 8 and table.sct.nunique() > 4
    settings = khepera.load_settings({"paper": {"discount": 0.95, "map": [5, 5]}})
    policy = khepera.train(record(tmp_path / "log", 700, seed=1), method="paper", seed=1, settings=settings)
    alone = khepera.evaluate(policy, "posts", trials=10, seed=1, unit=1)
    assert table.iloc[-1][["success", "sct"]].tolist() == pytest.approx([alone.success, alone.sct])
    assert pd.DataFrame(sweep).success.tolist() == pytest.approx(table.groupby(list(SWEEP)).success.mean().tolist())
    assert max(map(len, str(sweep).splitlines())) < 80 and len(khepera.plot(sweep).axes) == 2


def test_a_learner_leads_its_nulls_among_unseen_posts_and_differences_are_paired(log):
    result = khepera.compare(["q-table", "hand-written"], logs=log, vary={"steps": [3000]}, seeds=3, trials=30)
    learner, fixed = result
    assert learner.arena == "posts" and not fixed.nulls and set(learner.baselines) == {"hand-written", "bug"}
    assert learner.lead_over(learner.nulls["untrained"]).success.low > 0
    assert learner.lead_over(learner.nulls["random"]).sct.value > 0
    assert np.array_equal(fixed.scts, learner.baselines["hand-written"].scts)


def test_the_intervals_are_students_over_the_seeds_and_never_narrower_than_wilsons():
    values = np.array([[1] * count + [0] * (100 - count) for count in (30, 50, 70, 40, 60)])
    assert mean_over_seeds(values) == pytest.approx((0.5, 0.5 - 0.1963, 0.5 + 0.1963), abs=1e-4)
    assert share_over_seeds(np.ones((2, 10))) == pytest.approx((1, *wilson_interval(20, 20)))
    assert mean_over_seeds(np.array([[1] * 3 + [0] * 7])).low < 0  # Three wins to none happen by chance once in four.


@pytest.mark.parametrize(
    ("vary", "words"),
    [
        ({"paper.discont": [0.9]}, "Did you mean 'paper.discount'"),
        ({"paper.discount": [0.9, 7]}, "wrong value at 'paper.discount'"),
        ({"q_table.replays": [1, 2]}, "None of these methods reads"),
        ({"paper.discount": 0.9}, "Give a list"),
        ({"steps": [0]}, "whole number"),
        ({"paper.map_steps": range(10**12)}, "over 10,000"),
    ],
)
def test_a_wrong_sweep_is_refused_before_any_work(vary, words):
    with pytest.raises(SettingsError, match=words):
        khepera.compare("paper", vary=vary)


def test_values_are_read_as_people_type_them():
    typed = ("a=.5, 1e-3,2,", "b = True,false", "c=[4, 4],[.5,8]", 'd=held,"x,y"', "a=3")
    expected = {"a": [0.5, 0.001, 2, 3], "b": [True, False], "c": [[4, 4], [0.5, 8]], "d": ["held", "x,y"]}
    assert varied(None, None, typed) == expected


def test_a_run_that_cannot_train_is_named_and_does_not_end_the_others(tmp_path):
    result = khepera.compare("paper", vary={"steps": [50, 700], "task.name": ["=1+1"]}, seeds=1, trials=5)
    assert [bool(run["note"]) for run in result.runs] == [True, False] and "gave no policy" in str(result)
    for _ in range(2):
        csv_tables.write(result.runs, tmp_path / "runs.csv", csv_tables.RUNS)
    assert pd.read_csv(tmp_path / "runs.csv")["task.name"].tolist() == ["'=1+1"] * 2
    with pytest.raises(TrainingError, match="too short"):
        khepera.compare("paper", steps=50, seeds=1)


def test_what_is_kept_is_not_run_again_unless_it_is_damaged_or_has_changed(sweep, tmp_path):
    def kept(**changes):
        told = []
        result = khepera.compare(
            "paper", vary=SWEEP, resume=tmp_path, on_progress=lambda done, _: told.append(done), **SMALL | changes
        )
        return told[0], result.runs

    assert kept(seeds=1)[0] == 0
    next(tmp_path.glob("*.run")).write_bytes(b"torn")
    assert kept() == (3, sweep.runs)
    assert kept(seeds=1, trials=5)[0] == 0


def test_threads_and_a_dask_cluster_give_the_same_results(sweep):
    from distributed import Client

    with ThreadPoolExecutor(2) as threads:
        assert khepera.compare("paper", vary=SWEEP, executor=threads, **SMALL).runs == sweep.runs
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        assert khepera.compare("paper", vary=SWEEP, executor=client.get_executor(), **SMALL).runs == sweep.runs


def test_workers_run_an_agent_that_no_process_could_import():
    class Spinner(khepera.Agent):
        class Options(khepera.Options):
            turn: int = 1

        def act(self, observations, state):
            return np.tile([10, 10 - self.options.turn], (len(observations.speeds), 1))

    plan = {"vary": {"agents.Spinner.turn": [0, 20]}, **SMALL}
    result = khepera.compare(Spinner, processes=2, **plan)
    assert result.runs == khepera.compare(Spinner, **plan).runs
    assert [run["contacts"] > 0 for run in result.runs] == [True, True, False, False]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_the_command_goes_on_after_ctrl_c(tmp_path):
    arguments = ["compare", "paper", "--vary", "paper.discount=.5,.95", "--seeds", 6, "--steps", 700, "--trials", 10]
    arguments = [*map(str, arguments), "--csv", "runs.csv", "--json", "--processes", "1"]
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "text": True, "preexec_fn": default_signals}
    with subprocess.Popen([COMMAND, *arguments], **options) as first:
        wait_until(lambda: any(tmp_path.glob("*/*.run")), 120)
        first.send_signal(signal.SIGINT)
        assert "same command" in first.communicate()[1] and first.returncode == 130
    second = command(*arguments, cwd=tmp_path)
    with open(tmp_path / "runs.csv") as file:
        rows = [(float(row["paper.discount"]), float(row["success"])) for row in csv.DictReader(file)]
    assert rows == [(run["paper.discount"], run["success"]) for run in json.loads(second.stdout)["runs"]]
    assert "Resuming" in second.stderr and len(rows) == 12
    assert sorted(path.name for path in tmp_path.iterdir()) == ["comparison.png", "runs.csv"]


@pytest.mark.parametrize(
    ("method", "key", "name"),
    [
        ("q-table", "q_table.rate", "q-table rate=2"),
        ("mine.py:Mine", "agents.Mine.rate", "mine.py:Mine rate=2"),
        ("paper", "task.reward.bump", "paper task.reward.bump=2"),
    ],
)
def test_the_label_of_a_sweep_names_its_method_once(method, key, name):
    assert LearningCurve(method, {key: 2}, "", "", [Run([1.0], [Trials(np.zeros(1), np.ones(1), [])], {})]).name == name


def test_a_learner_that_had_too_few_steps_says_so_and_a_log_is_not_stretched(log):
    result = khepera.compare("cq-l", seeds=1, steps=600, trials=2)
    assert "no map yet" in result.runs[0]["note"] and "These runs fell short" in str(result)
    with pytest.raises(SettingsError, match="4500 steps, not 9000"):
        khepera.compare("q-table", logs=log, vary={"steps": [1000, 9000]})


STEERED = """
import numpy as np, khepera
from steering import turn

class Steered(khepera.Agent):
    def act(self, observations, state):
        import pace
        return np.tile([pace.SPEED, pace.SPEED - turn()], (len(observations.speeds), 1))
"""
TINY = {"seeds": 2, "steps": 700, "trials": 4}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name, text in {"steered": STEERED, "steering": "def turn():\n    return 0", "pace": "SPEED = 10"}.items():
        (tmp_path / f"{name}.py").write_text(text)
    yield tmp_path
    for name in {"steering", "pace"} & sys.modules.keys():
        del sys.modules[name]


def resumed(method, folder, on_progress=lambda: None):
    told = []
    khepera.compare(method, resume=folder, on_progress=lambda done, _: (told.append(done), on_progress()), **TINY)
    return told[0]


@pytest.mark.parametrize(("module", "mended"), [("steering", "def turn():\n    return 20"), ("pace", "SPEED = 0")])
def test_only_results_of_the_loaded_code_are_resumed(project, module, mended):
    method = f"{project / 'steered.py'}:Steered"
    assert [resumed(method, project / "kept") for _ in range(2)] == [0, 2]
    (project / f"{module}.py").write_text(mended)
    resumed(method, project / "kept")  # The old code is still loaded, so these are not the new file's results.
    importlib.reload(sys.modules[module])
    (project / "steered.py").write_text(STEERED + "# run anew")
    assert [resumed(method, project / "kept") for _ in range(2)] == [0, 2]


def test_a_reloaded_module_is_other_code_though_no_file_has_changed_since(project):
    kind = registry.find(f"{project / 'steered.py'}:Steered")
    first = code_of(kind)
    (project / "pace.py").write_text("SPEED = 0")
    edited = code_of(kind)
    importlib.reload(sys.modules["pace"])
    assert len({"", first.digest, edited.digest, code_of(kind).digest}) == 4 and len(first.files) == 3


def test_a_file_that_is_mended_meanwhile_is_not_credited_with_the_old_results(project):
    method, mend = f"{project / 'steered.py'}:Steered", STEERED.replace("- turn()", "- 20")
    resumed(method, project / "kept", lambda: (project / "steered.py").write_text(mend))
    assert resumed(method, project / "kept") == 0


def test_workers_refuse_code_that_changed_before_they_could_load_it(project):
    def mend(*_):
        (project / "pace.py").write_text("SPEED = 0")

    with pytest.raises(FileError, match=r"pace\.py has changed"):
        khepera.compare(f"{project / 'steered.py'}:Steered", processes=2, on_progress=mend, **TINY)


def test_a_piped_script_gets_workers_and_resumes_in_another_process(project):
    script = (
        "import khepera, steering\nWHEELS = {'left', 'right'}\n"
        "print(khepera.compare(lambda seen: steering.turn() * len(WHEELS), seeds=2, trials=2, processes=2,"
        "resume='kept', on_progress=lambda done, _: print(done)))"
    )
    options = {"input": script, "cwd": project, "capture_output": True, "text": True, "check": True}
    first, second = (subprocess.run([sys.executable, "-"], **options).stdout for _ in range(2))
    assert (first[0], second[0]) == ("0", "2") and "not trained anew for each seed" in first


def test_a_training_function_is_trained_anew_for_each_seed_and_the_figure_has_sct():
    starts = []

    def dice(env, steps, seed):
        starts.append(env.reset()[0].tolist())
        for _ in range(steps):
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
        return lambda observation: 5 * seed

    result = khepera.compare(dice, seeds=2, steps=60, trials=4)
    assert [(run["minutes"], run["contacts"] > 0) for run in result.runs] == [(0.1, True), (0.1, False)]
    khepera.compare(dice, seeds=1, steps=60, trials=1)
    assert starts[0] == starts[2] != starts[1] and "not trained anew" not in str(result)
    assert any(axes.get_xlabel().startswith("SCT") for axes in khepera.plot(result).axes)
    with pytest.raises(SettingsError, match="Give it to `compare`"):
        khepera.evaluate(dice)


@pytest.mark.parametrize("from_log", [True, False])
def test_a_users_copy_of_a_built_in_learner_scores_the_same(log, from_log):
    class Copy(khepera.Agent):
        learned, learns_in_batches = QTable.learned, QTable.learns_in_batches
        update, greedy = QTable.update, QTable.greedy

        def initial_arrays(self):
            return {name: np.zeros((CELLS, len(self.actions))) for name in ("q", "visits")}

        def features(self, cues, last_speeds):
            return cells_of(super().features(cues, last_speeds))

        def act(self, observations, state):
            return self.greedy(self.features(observations.cues, observations.last_speeds))

    theirs, ours = khepera.compare([Copy, "q-table"], logs=[log] * from_log, vary={"steps": [1500]}, seeds=1, trials=10)
    assert theirs.sct == ours.sct and ours.sct.value > 0
