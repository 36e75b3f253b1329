"""Lamp visits, bumps and episodes, against what the simulator knows."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import edited, in_memory, record, unpaced, wired

import khepera
from khepera.reports.page import log_section
from khepera.reports.review import Review, reasons_in
from khepera.reports.verdicts import log_verdict


class Watched:
    """A port to a simulated robot. It notes the true gaps from the rim, in mm, before each move."""

    def __init__(self, arena, model="khepera1", seed=0):
        wire = wired(arena=arena, model=model, seed=seed)
        self.port, self.world, self._rows = unpaced(in_memory(wire)), wire.emulator.world, []
        self.base, step = wire.emulator.dialect.wheel_base, self.world.step

        def noting(*arguments):
            self._rows.append((self.world.lamp_gaps()[0], self.world.clearances()[0]))
            step(*arguments)

        self.world.step = noting

    def gaps(self, steps):
        """To the lamp, and to the nearest wall. The robot is also told to stop before the run, and twice after it."""
        return np.transpose(self._rows[-steps - 2 : -2])


def approaches(gaps, near, far):
    """How often the gap fell below `near`, having been above `far`."""
    is_near = gaps[(gaps < near) | (gaps > far)] < near
    return (np.diff(is_near, prepend=False) & is_near).sum()


@pytest.mark.parametrize(("arena", "model"), [("rooms", "khepera1"), ("pentagon", "khepera2"), ("posts", "khepera3")])
def test_collect_and_the_report_count_the_true_visits_and_bumps(arena, model, tmp_path):
    robot, settings = Watched(arena, model, seed=12), khepera.load_settings(model=model)
    summary = khepera.collect(robot.port, tmp_path / "log", steps=3000, seed=12, settings=settings)
    events = Review(khepera.load_log(tmp_path / "log")).events
    visits, bumps = events["arrival"], events["bump"]
    assert f"lamp visits {visits.sum()}, bumps {bumps.sum()}" in summary.controller.status()
    lamp, wall = robot.gaps(3000) / robot.base
    assert 2 <= approaches(lamp, 1, 5) <= visits.sum() <= approaches(lamp, 2.5, 3.2)
    assert lamp[visits].max() < 2.5 and wall[bumps].max() < 0.7 and bumps.sum() >= 5


def test_a_robot_that_stays_at_the_lamp_has_visited_it_once(log, tmp_path):
    robot = Watched("pentagon", seed=3)
    policy = khepera.train(log, method="hand-written")
    khepera.run(policy, robot.port, steps=1000, keep_going=True, log=tmp_path / "log")
    review = Review(khepera.load_log(tmp_path / "log"))
    assert approaches(robot.gaps(1000)[0], 50, 200) == 1 and approaches(-review.cues.level, -0.82, -0.5) > 10
    assert ", 1 lamp visit, " in log_section("", review.log, {}, {}).about


def test_train_and_the_report_warn_of_two_visits_though_each_passed_under_the_lamp(log):
    whole = khepera.load_log(log)
    review = Review(whole.first(np.flatnonzero(Review(whole).arrivals)[2]))
    assert approaches(-review.cues.level, -0.82, -0.5) > 2
    lacks = khepera.train(review.log, method="hand-written").metadata.report.shortcomings
    assert "lamp reached twice" in " ".join(lacks) and "Lamp reached twice" in " ".join(log_verdict(review).details)


def test_one_scrape_is_one_bump(tmp_path):
    class Scrape(khepera.Controller):
        """It backs off a little and pushes again, over and over."""

        steps = 0

        def act(self, observation):
            self.steps += self.steps > 0 or max(observation.proximity[2:4]) > 900
            return (-8, -8) if self.steps % 14 > 7 else (8, 8)

    robot = Watched("corner", seed=5)
    khepera.drive(Scrape(), robot.port, steps=250, log=tmp_path / "log")
    log = khepera.load_log(tmp_path / "log")
    assert approaches(-log.proximity[:, 2:4].max(axis=1), -900, -300) > 5
    assert Review(log).events["bump"].sum() == approaches(robot.gaps(250)[1], 20, 70) == 1


@pytest.mark.parametrize(("senses", "steps"), [(("prox",), 30), (("prox",), 100), (("prox", "light"), 100)])
def test_saturated_steps_change_neither_the_calibration_nor_the_counts(log, senses, steps, tmp_path):
    def saturate(records):
        for step in records[1700:][:steps]:
            step.update({sense: [1023 if sense == "prox" else 0] * 8 for sense in senses})

    logs = khepera.load_log(log), khepera.load_log(edited(log, tmp_path / "log", saturate))
    sound, spoiled = (khepera.train(one, method="hand-written").metadata.calibration for one in logs)
    assert spoiled.typical_echo == pytest.approx(sound.typical_echo, rel=0.05)
    assert spoiled.dark == pytest.approx(sound.dark, abs=2) and spoiled.floors == pytest.approx(sound.floors, abs=2)
    before, after = (Review(one).events["bump"].sum() for one in logs)
    assert before > 20 and abs(after - before) <= 4


def test_no_episode_begins_at_the_lamp_and_the_log_holds_them_all(tmp_path):
    robot = Watched("corner", seed=2)
    learned = khepera.learn("w-learning", robot.port, steps=6000, log=tmp_path / "log")
    episodes, review = learned.policy.metadata.report.episodes, Review(khepera.load_log(tmp_path / "log"))
    assert [(row, one.steps, one.arrived) for row, one in review.log.episodes.items()] == list(episodes)
    ends, lengths = np.transpose([(last, length) for last, length, arrived in episodes if arrived])
    assert learned.summary.controller.status() == f"arrivals {review.arrivals.sum()}" == f"arrivals {len(ends)}"
    lamp = robot.gaps(6000)[0]
    assert len(ends) > 15 and lengths.min() > 10 and lamp[ends].max() < 200
    assert min(lamp[end + 1 - length : end].max() for end, length in zip(ends, lengths, strict=True)) > 80
    earlier = log_section("", replace(review.log, episodes={}), {}, {})  # as earlier versions recorded it
    assert "lamp visits" in earlier.about and "holds no episodes" in earlier.verdicts[0].details[-1]


def test_the_slow_start_of_a_khepera_4_is_no_event_and_no_edge(tmp_path):
    path = record(tmp_path / "log", 400, model="khepera4", seed=5)
    review = Review(khepera.load_log(path))
    assert review.log.overrides[0] and not review.events["override"][:20].any()
    assert review.events["override"].any() and set(reasons_in(review.log)["override"].values()) == {"unseen floor"}
