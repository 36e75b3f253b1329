import os
import sys
from pathlib import Path

import gymnasium
import nbformat
import numpy as np
import pandas as pd
import pytest
from helpers import unpaced
from IPython.core.interactiveshell import InteractiveShell

import khepera
import khepera.gym

EXAMPLE = Path(__file__).parents[2] / "examples" / "workbench.ipynb"


class Willing:
    def place(self, *_):
        return True

    def judge(self, summary):
        return "arrived"


def test_an_object_of_the_wrong_kind_is_named(log, policy, tmp_path):
    result, table = khepera.evaluate(policy, trials=2), pd.DataFrame(khepera.load_log(log))
    calls = [
        lambda: khepera.report(result, tmp_path / "page.html"),
        lambda: khepera.export(result, tmp_path / "table.csv"),
        lambda: khepera.train(table),
        lambda: khepera.import_csv(table, tmp_path / "log"),
        lambda: khepera.plot(result.arena),
    ]
    for call in calls:
        with pytest.raises(khepera.KheperaError, match=r"of the type (Evaluation|DataFrame|Arena)\. Give "):
            call()


def test_what_learn_returns_stands_for_its_policy():
    first = khepera.learn("q-table", unpaced("sim://corner"), steps=600)
    second = khepera.learn("q-table", unpaced("sim://corner"), steps=10, start=first)
    assert second.policy.metadata.report.transitions == 610
    assert khepera.evaluate(second, trials=5).sct == khepera.evaluate(second.policy, trials=5).sct


def test_the_example_runs_and_each_cell_shows_a_table_or_a_figure(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # The shell puts its own there.
    shell = InteractiveShell(ipython_dir=str(tmp_path))
    cells = [cell for cell in nbformat.read(EXAMPLE, 4).cells if cell.cell_type == "code"]
    assert len(cells) > 5 and not any(cell.outputs for cell in cells)
    for cell in cells:
        *statements, last = cell.source.splitlines()
        shell.ex("\n".join(statements))
        shown, _ = shell.display_formatter.format(shell.ev(last))
        assert ("image/png" if "plot" in last else "text/html") in shown
        assert len(shown["text/plain"]) < 200 or "DataFrame" in last


def test_objects_stand_for_their_files(log, policy, tmp_path):
    loaded, trained = khepera.load_log(log), khepera.load_policy(policy)
    assert khepera.info(loaded) == khepera.info(log) and khepera.info(trained) == khepera.info(policy)
    assert khepera.replay(loaded.first(50)).steps == 50
    khepera.export(loaded, tmp_path / "log.csv")
    pd.testing.assert_frame_equal(pd.DataFrame(loaded), pd.read_csv(tmp_path / "log.csv"))
    evaluation = khepera.evaluate(trained, trials=5)
    assert pd.DataFrame(evaluation).success.mean() == evaluation.success
    learned = khepera.learn("q-table", unpaced("sim://corner"), steps=5, start=[loaded.first(1000)])
    assert [one.steps for one in learned.policy.metadata.logs] == [1000] and len(repr(learned)) < 200


def test_a_name_stays_text_in_a_notebook(tmp_path):
    def function(observation):
        return 0

    function.__name__ = "<script>alert(1)</script>"
    assert "<script>" not in khepera.compare(function, seeds=1, trials=2)._repr_html_()


def test_trials_go_on_while_their_table_is_held_and_say_so(policy, tmp_path, monkeypatch):
    def as_on_windows(source, target, replace=os.replace):
        if Path(target).name == "results.csv":
            raise PermissionError
        replace(source, target)

    arguments = [khepera.load_policy(policy)], unpaced("sim://corner"), tmp_path, Willing()
    with monkeypatch.context() as held:
        held.setattr(os, "replace", as_on_windows)
        standings = khepera.trials(*arguments, starts=2, rounds=1, steps=5)
    assert pd.DataFrame(standings).arrived.tolist() == [2] and "results.csv is out of date" in standings.unsaved
    assert not khepera.trials(*arguments, starts=2, rounds=1, steps=5).unsaved
    assert pd.read_csv(tmp_path / "results.csv").arrived.tolist() == [2]


def test_the_rendered_robot_is_where_the_simulated_one_is():
    with gymnasium.make("Khepera-v0", port="sim://corner", render_mode="rgb_array") as env:
        places, pixels = [], []
        for seed in range(6):
            env.reset(seed=seed)
            frame = env.render()
            places.append(env.unwrapped.world.positions[0])
            pixels.append(np.argwhere((frame == (0x1B, 0x6C, 0xA8)).all(axis=2)).mean(axis=0))
    (x, y), (row, column) = np.transpose(places), np.transpose(pixels)
    assert frame.shape == (480, 480, 3) and frame.dtype == np.uint8
    assert np.corrcoef(x, column)[0, 1] > 0.99 and np.corrcoef(y, -row)[0, 1] > 0.99
    with pytest.raises(ValueError, match="rgb_array"):
        khepera.gym.KheperaEnv(render_mode="human")
