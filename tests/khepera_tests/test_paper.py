import pytest
from helpers import record

import khepera
from khepera.reports.kohonen_figures import paper_figures


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    log = record(tmp_path_factory.mktemp("paper") / "log", 20_000, "genov", model="khepera2")
    return khepera.load_agent(khepera.train(log, settings=khepera.load_settings("genov")))


def test_it_reaches_the_lamp_and_fails_with_noise_for_its_values(agent):
    assert agent.arrays["map"].shape == (8, 8, 16) and agent.arrays["q"].shape == (64, 3)
    assert khepera.evaluate(agent, trials=40).success >= 0.85
    assert sum(khepera.evaluate(agent.randomised(seed), trials=10).success for seed in range(4)) / 4 < 0.5


def test_its_map_shows_walls_and_corners_as_well_as_light(agent):
    view, layout = agent.map_views()[0], agent.dialect.layout
    near, light = view.proximity.reshape(64, 8), view.light.reshape(64, 8)
    assert (near.max(axis=1) > 0.3).sum() >= 8
    assert ((near[:, list(layout.left)].max(axis=1) > 0.15) & (near[:, list(layout.right)].max(axis=1) > 0.15)).any()
    assert len(set(light[light.max(axis=1) > 0.5].argmax(axis=1))) >= 6


def test_the_six_figures_are_numbered_as_in_the_paper_and_the_runs_end_at_the_lamp(agent):
    figures = paper_figures(agent, khepera.evaluate(agent, trials=3))
    assert [title[:8] for title, _, _ in figures] == [f"Figure {number}" for number in range(1, 7)]
    ends = [line.get_xydata()[0] for line in figures[5][2].axes[1].lines if line.get_marker() == "s"]
    assert len(ends) == 3 and sum(min(end) > 400 for end in ends) >= 2
