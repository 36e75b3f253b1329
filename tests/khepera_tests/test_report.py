import csv
import re
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import browsers
import numpy as np
import pytest
from helpers import NO_MAP, edited, in_process, record, unpaced, wait_until

import khepera
from khepera.cli import main
from khepera.errors import FileError, SettingsError
from khepera.evaluation.judges import CAUSES
from khepera.evaluation.results import Evaluation, score_of
from khepera.evaluation.trials import Trials
from khepera.reports import log_figures, policy_figures
from khepera.reports.following import estimated_poses, path_of
from khepera.reports.kohonen_figures import paper_figures
from khepera.reports.moves import action_names
from khepera.reports.review import Review
from khepera.reports.verdicts import (
    Curve,
    Entry,
    comparison_verdict,
    curves_of,
    learning_verdict,
    policy_verdict,
    progress_verdict,
)
from khepera.tables import percent

HOSTILE = "</script><img src=x onerror=document.title='run'>$\\x{"
PLACE = "<b>厨房$x$" + "W" * 50
MARK, PAUSE, RULE, NAMED = 400, 900, 1300, 2000  # steps of the eventful log


@pytest.fixture(scope="module")
def chromium():
    with browsers.chromium() as browser:
        yield browser
        assert browser.problems == []


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    if request.param == "chromium":
        yield request.getfixturevalue("chromium")
    else:
        with browsers.firefox(tmp_path_factory.mktemp("profile")) as opened:
            yield opened


@pytest.fixture(scope="module")
def folder(log, tmp_path_factory):
    """A page of a policy's run, the eventful log that it was trained on, and the policy."""

    def add_events(records):
        records[1 + MARK]["mark"], records[1 + PAUSE]["gap"], records[1 + NAMED]["place"] = 1, "pause", PLACE
        for step in records[1 + RULE :][:5]:
            step["override"] = "edge"
        for step in records[3001:3200]:
            step.update({key: records[3000][key] for key in ("prox", "light")})
        del records[2501:2601]

    folder = tmp_path_factory.mktemp("report")
    policy = khepera.train(edited(log, folder / "explore.log", add_events), folder / "policy")
    khepera.run(policy, unpaced("sim://corner?seed=3", name=HOSTILE), steps=600, log=folder / "<b>run")
    given = folder / "<b>run", folder / "explore.log", folder / "policy"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("khepera.api.reporting._TRIALS", 40)
        main(["report", *map(str, given), "--out", str(folder / "page.html"), "--note", HOSTILE], standalone_mode=False)
    return folder


def part(browser, name, file=1):
    return browser.all(f"#file{file} [data-part={name}]", "value" if name == "step" else "textContent")[0]


def step(browser, file=1):
    return int(part(browser, "step", file))


def go_to(browser, number, file=1):
    field = f"document.querySelector('#file{file} [data-part=step]')"
    browser.evaluate(f"({field}.value = {number}, {field}.dispatchEvent(new Event('change')))")


def test_the_player_shows_the_exported_numbers_where_lines_were_removed_too(browser, folder, tmp_path):
    in_process("export", folder / "explore.log", "--out", tmp_path / "log.csv")
    with open(tmp_path / "log.csv") as file:
        rows = list(csv.DictReader(file))
    browser.open(folder / "page.html")
    for row in (rows[0], rows[2499], rows[2500], rows[3700], rows[-1]):
        go_to(browser, row["step"], 2)
        assert part(browser, "step", 2) == row["step"]
        readings = [row[f"{sense}{sensor}"] for sensor in range(8) for sense in ("prox", "light")]
        assert browser.all("#file2 [data-part=readings] td") == readings
        assert part(browser, "speeds", 2) == f"({row['left']}, {row['right']})"


def test_the_best_value_is_the_action_that_was_taken(browser, folder):
    log = khepera.load_log(folder / "<b>run")
    browser.open(folder / "page.html")
    for row in range(0, len(log) - 1, len(log) // 8):
        go_to(browser, row)
        assert browser.all("#file1 .best span") == action_names(log.speeds[row : row + 1])
    assert "which drove this log" in browser.all("#file1 .panels")[0] and part(browser, "sure")


def test_each_event_is_on_the_timeline_with_its_reason(browser, folder):
    browser.open(folder / "page.html")
    expected = [
        ("reward", MARK, "reward mark"),
        ("gap", PAUSE, "gap: pause"),
        ("override", RULE, "safety override: edge"),
        ("place", NAMED, f"named place: {PLACE}"),
        ("gap", 2600, "gap: lines removed"),
    ]
    for kind, at, words in expected:
        go_to(browser, at - 150, 2)
        browser.click(f"#file2 button[data-kind={kind}]")
        assert step(browser, 2) == at and words in part(browser, "happened", 2)
    browser.click("#file2 button[data-kind=fault]")
    assert abs(step(browser, 2) - 3000) < 3 and "frozen" in browser.all("#file2 .finding")[0]


def test_a_click_on_any_view_moves_the_cursor(browser, folder):
    log = khepera.load_log(folder / "<b>run")
    browser.open(folder / "page.html")
    browser.click("#file1 [data-lane=light]", 0.999)
    assert step(browser) == len(log) - 1 and "arrival" in part(browser, "happened")
    browser.click("#file1 [data-lane=speeds]", 0.5)
    assert abs(step(browser) - len(log) / 2) < 0.05 * len(log)
    ends = set()
    for corner in ((0.1, 0.1), (0.9, 0.1), (0.9, 0.9), (0.1, 0.9)):
        browser.click("#file1 [data-part=robot]", *corner)
        ends.add(step(browser))
    assert max(ends) - min(ends) > len(log) / 2
    browser.click("#file1 .choices button")
    assert part(browser, "move") == "forward"
    browser.click("#file2 [data-part=rings]", 0.02, 0.5)  # sensor 0, on the left
    assert int(browser.all("#file2 [data-part=readings] td")[0]) > 250


def test_play_starts_again_from_the_end_and_the_keys_work_after_a_click(browser, folder):
    browser.open(folder / "page.html")
    go_to(browser, 4499, 2)
    browser.click("#file2 [data-part=play]")
    wait_until(lambda: 0 < step(browser, 2) < 4499)
    browser.click("#file2 [data-part=play]")
    paused = step(browser, 2)
    browser.press("ArrowRight")
    assert step(browser, 2) == paused + 1
    browser.click("#file2 [data-lane=light]")
    scrolled = browser.evaluate("scrollY")
    browser.press(" ")
    assert part(browser, "play", 2) == "Pause" and browser.evaluate("scrollY") == scrolled


def test_the_keys_go_to_the_player_whose_control_was_clicked(browser, folder):
    browser.open(folder / "page.html")
    browser.click("#file2 [data-do=forward]")
    browser.evaluate("scrollBy(0, -200)")
    for label in ("Pause", "Play"):
        browser.press(" ")
        assert browser.all("[data-part=play]") == ["Play", label]
    paused = step(browser, 2)
    browser.evaluate("document.querySelector('#file2 select').focus()")
    browser.press("ArrowRight")
    assert step(browser, 2) == paused + 1 and browser.all("#file2 select", "value") == ["1"]
    browser.click("#file1 [data-lane=speeds]", 0.5)
    browser.evaluate("scrollBy(0, 250)")
    before = step(browser)
    browser.press("ArrowLeft")
    assert (step(browser), step(browser, 2)) == (before - 1, paused + 1)


def test_a_step_can_be_typed_during_play_and_tab_leaves_a_button_its_space(chromium, folder):
    page = chromium.open(folder / "page.html").page
    chromium.click("#file2 [data-part=play]")
    chromium.click("#file2 [data-part=step]", 0.3)
    page.keyboard.press("Control+a")
    page.keyboard.type("1234\n", delay=60)
    assert chromium.evaluate("players[1].row") == 1234
    page.focus("#file2 [data-part=play]")
    for key in ("Tab", " "):
        chromium.press(key)
    assert step(chromium, 2) == 1235 and part(chromium, "play", 2) == "Play"


def test_a_click_with_nowhere_to_go_says_so(chromium, folder):
    chromium.open(folder / "page.html")
    chromium.evaluate("players[0].log.proximity[0].fill(0)")
    chromium.click("#file1 [data-part=rings]", 0.02, 0.5)
    assert part(chromium, "notice") == "No part of this log has a strong reading of proximity sensor 0."
    chromium.click("#file1 [data-kind=arrival]")
    assert part(chromium, "notice") == ""
    chromium.click("#file1 [data-kind=arrival]")
    assert part(chromium, "notice") == "No other part of this log has this event."


def test_the_pointer_and_the_robot_have_the_coordinates_of_the_floor_plan(chromium, folder):
    agent, log = khepera.load_agent(folder / "policy"), khepera.load_log(folder / "explore.log")
    lamp, page = agent.arena_map.plan().lamp, chromium.open(folder / "page.html").page

    def numbers(words):
        return [int(number) for number in re.findall(r"-?\d+", words)]

    go_to(chromium, 700, 2)
    assert numbers(part(chromium, "pose", 2))[:2] == pytest.approx(path_of(log, agent).poses[700, :2], abs=1)
    x, y = chromium.evaluate(f"[players[1].view.x({lamp.x}), players[1].view.y({lamp.y})]")
    page.hover("#file2 [data-part=robot]", position={"x": x, "y": y})
    assert numbers(part(chromium, "pointer", 2)) == pytest.approx([lamp.x, lamp.y], abs=5)
    chromium.click("[aria-label='Floor plan'] use[style*='ffd700']")  # the star
    page.mouse.move(0, 0)
    assert numbers(chromium.all("[aria-label='Floor plan'] output")[0]) == pytest.approx([lamp.x, lamp.y], abs=6)
    assert "x (mm)" not in chromium.all("[aria-label=Trajectories] text")


def test_the_scene_draws_without_the_player(chromium, tmp_path):
    scripts = "".join((files("khepera.reports") / name).read_text() for name in ("canvas.js", "scene.js"))
    (tmp_path / "page.html").write_text(f"<canvas></canvas><script>{scripts}</script>")
    inked = chromium.open(tmp_path / "page.html").evaluate("""(() => {
        const robot = {radius: 28, bearings: [90, 0, -90], proximityScale: [[0], 1023], lightScale: [[500], 50]};
        const plan = {shapes: [["floor", [[0, 0], [600, 0], [0, 400]]]], lamps: [[9, 9]], places: [["a", 90, 90]]};
        const canvas = document.querySelector("canvas"), view = viewOf(plan.shapes[0][1], robot, penFor(canvas));
        return [
            pen => drawGrid(pen, view), pen => drawShapes(pen, view, plan), pen => drawLandmarks(pen, view, plan),
            pen => drawRobot(pen, view, robot, [99, 99], 1), pen => drawBelief(pen, view, [50, 50]),
            pen => drawRings(pen, robot, {proximity: [900, 0, 0], light: []}),
        ].map(draw => (draw(pen = penFor(canvas)), pen.getImageData(0, 0, pen.width, pen.height).data.some(Boolean)));
    })()""")
    assert inked == [True] * 6


def test_nothing_leaves_its_card_at_any_width(chromium, folder):
    page = chromium.open(folder / "page.html").page
    go_to(chromium, NAMED, 2)
    for width in (360, 710, 740, 770, 930, 1280):
        page.set_viewport_size({"width": width, "height": 720})
        assert max(chromium.all(".card", "scrollWidth - one.clientWidth")) <= 0, width


def test_the_page_explains_its_words(chromium, folder):
    terms = chromium.open(folder / "page.html").all("#terms")[0].lower()
    assert all(word in terms for word in (*CAUSES, "bug", "lamp visit", "arrival", "episode", "bump"))
    assert "more light, which reads lower" in chromium.all("#file1 [data-part=traces]")[0]


def test_the_papers_figures_have_full_keys_and_one_colour_for_each_thing(log):
    agent = khepera.load_agent(khepera.train(log, settings=khepera.load_settings("genov")))
    arena, _, _, successors, values, policy = (
        figure for *_, figure in paper_figures(agent, khepera.evaluate(agent, trials=1))
    )

    def keys(figure):
        return {key.get_label().partition(" (")[0]: key for key in figure.legends[0].legend_handles}

    assert "lamp" in keys(arena) and {"present unit", "10% chance to win next"} < keys(successors).keys()
    moves, runs = ("forward", "spin left", "spin right"), ("run 1", "run 2", "run 3")
    assert all(keys(successors)[move].get_color() == keys(policy)[move].get_color() for move in moves)
    assert len({keys(policy)[name].get_color() for name in (*moves, *runs)}) == 6
    assert {"start", "end", "lamp"} < keys(policy).keys()
    shades, best = values.axes[0].images[0].get_array(), agent.map_views()[0].q.max(axis=2)
    assert np.histogram(shades, 8, (0, 1))[0].max() <= 12
    assert [float(text.get_text()) for text in values.axes[0].texts] == pytest.approx(best.ravel(), abs=0.051)


def test_verdicts_and_scores_come_first_and_users_text_stays_text(browser, folder):
    browser.open(folder / "page.html")
    arrived, data, _ = browser.all("nav .verdict")
    assert arrived.startswith("Arrived after") and "shortcomings" in data
    assert [row.split()[0] for row in browser.all(".board tbody th")] == ["policy", "hand-written", "bug", "random"]
    own, _, _, random = (float(cell.rstrip("%")) for cell in browser.all(".board .success b"))
    assert own > 90 > 30 > random and browser.all(".board .about b") == ["corner"]
    assert "".join(browser.all(".note, dd")).count(HOSTILE) == 2 and "<b>run" in browser.evaluate("document.title")
    assert PLACE in "".join(browser.all("[aria-label='Floor plan'] text")) and not browser.all("img")


def test_it_suits_a_phone_the_dark_and_paper(chromium, folder):
    page = chromium.open(folder / "page.html").page
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    chromium.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert chromium.evaluate("document.documentElement.scrollWidth") == 390
    sizes = np.array([float(size.removesuffix("px")) for size in chromium.all("svg text", "style.fontSize")])
    assert (sizes * chromium.all("svg text", "ownerSVGElement.getScreenCTM().a")).min() >= 9
    chromium.click("#file1 [data-part=readings]")
    assert 0 <= chromium.all("#file1 [data-part=slider]", "getBoundingClientRect().top")[0] < 400

    def ink():
        return int(re.search(r"\d+", chromium.evaluate("getComputedStyle(document.querySelector('text')).fill"))[0])

    assert ink() > 200 and "stroke: #000000" not in page.content()  # as tick marks would be
    page.emulate_media(media="print")
    assert ink() < 50
    page.emulate_media(media="screen", color_scheme="light")
    page.set_viewport_size({"width": 1280, "height": 720})


@pytest.mark.usefixtures("short_report")
def test_objects_are_reported_and_figures_are_saved_in_any_format(chromium, log, tmp_path):
    short = khepera.load_log(log).first(300)
    policies = khepera.train(log, method="paper"), khepera.load_policy("hand-written")
    khepera.report([short, *policies], tmp_path / "page.html", figures_folder=tmp_path / "pdf", figure_format="pdf")
    chromium.open(tmp_path / "page.html")
    titles = [title.partition(":")[0] for title in chromium.all("#file2 figure h4")]
    assert titles == ["Reactions", "Trajectories", *(f"Figure {number}" for number in range(1, 7))]
    assert part(chromium, "unit0").startswith("(") and "was trained on this log" in chromium.all(".panels")[0]
    saved = {path.name: path.read_bytes()[:4] for path in (tmp_path / "pdf").iterdir()}
    assert {"1-log-sensor-traces.pdf", "1-log-path.pdf", "2-policy-figure-5-maximum-q.pdf"} < saved.keys()
    assert set(saved.values()) == {b"%PDF"}


def test_the_shortest_logs_have_a_page_and_like_names_are_told_apart(chromium, tmp_path):
    for name in "abc":
        (tmp_path / name).mkdir()
    logs = [
        record(tmp_path / name / "log", steps, model="khepera3") for name, steps in zip("abc", (0, 1, 8), strict=True)
    ]
    khepera.report(logs, tmp_path / "page.html")
    chromium.open(tmp_path / "page.html")
    assert chromium.all("nav .name") == ["Log a/log", "Log b/log", "Log c/log"] and len(chromium.all(".player")) == 2
    with pytest.raises(FileError, match=r"not be a \.pdf file.* End the name in \.html"):
        khepera.report(logs, tmp_path / "page.pdf")


def test_a_robot_whose_readings_rise_with_light_is_drawn_dark_in_the_dark(chromium, tmp_path):
    log = record(tmp_path / "log", 300, {"robot": {"light": {"rises": True}}}, model="khepera3")
    khepera.report(log, tmp_path / "page.html")
    light = khepera.load_log(log).light[:, 0]
    chromium.open(tmp_path / "page.html")
    dark, lit = (
        chromium.evaluate(f"strength(players[0].log, 'light', 0, {level})") for level in (light.min(), light.max())
    )
    assert dark == 0 and lit > 0.2


def test_a_run_is_read_with_the_calibration_and_the_task_of_its_policy(log, tmp_path):
    def reviewed(task):
        policy = khepera.train(log, method="hand-written", settings=khepera.load_settings(task))
        khepera.run(policy, unpaced("sim://corner"), steps=60, log=tmp_path / task)
        return Review(khepera.load_log(tmp_path / task), khepera.load_agent(policy), "drove this log")

    seeking = reviewed("seek-lamp")
    counts, bearings = log_figures.coverage(seeking, of_light=True)
    assert counts[:, bearings.index(0)].sum() > 0.7 * counts.sum() > 0  # The light is dead ahead.
    as_flight = Review(seeking.log, seeking.agent, seeking.role, khepera.load_settings("flee-light"))
    assert np.nansum(seeking.rewards) > 0 > np.nansum(as_flight.rewards)
    assert reviewed("flee-light").task.attraction < 0 and Review(seeking.log).rewards is None


def test_each_trial_of_a_maze_starts_at_its_start(tmp_path):
    learned = khepera.learn("rl-lstm", unpaced("sim://t-maze"), steps=5000, log=tmp_path / "log")
    review = Review(khepera.load_log(tmp_path / "log"))
    assert np.ptp(path_of(review.log).poses[:, :2], axis=0).max() < 750 and review.rewards is None
    driven, paid = map(int, re.findall(r"\d+", learned.summary.controller.status()))
    assert sum(list(review.trials.values())[:driven]) == paid and len(review.trials) - driven in (0, 1)
    unmarked = Review(replace(review.log, episodes={}))  # as earlier versions recorded it
    assert abs(len(unmarked.trials) - driven) <= 2 and abs(sum(unmarked.trials.values()) - paid) <= 1
    assert curves_of(review)[0].label == "share of trials that paid"
    assert len((early := Review(review.log.first(2600))).trials) > 12  # Nearly all of these turned at random.
    assert progress_verdict(early, curves_of(early)).headline.startswith("Too short")
    with pytest.raises(SettingsError, match=r"needs an arena with a \[maze\]"):
        khepera.report(learned.policy, tmp_path / "page.html", arena="posts")
    khepera.report(learned.policy, tmp_path / "page.html")
    counts = re.findall(r"cue \d: \d+ of (\d+) trials reach arm", (tmp_path / "page.html").read_text())
    assert len(counts) == 2 and sum(map(int, counts)) == 200


def test_noise_is_seldom_called_learning_and_a_rise_is():
    random, minutes = np.random.default_rng(0), np.arange(24.0)

    def grades(rise):
        values = rise * minutes / 24 + random.normal(size=(200, 24))
        return [learning_verdict(Curve("reward", minutes, row)).grade for row in values]

    assert grades(0).count("fair") >= 184 and grades(5).count("good") >= 190 and grades(-5).count("poor") >= 190


@pytest.mark.parametrize("count", [14, 24, 40])
def test_fair_coins_are_called_learning_at_most_once_in_forty(count):
    tosses = np.random.default_rng(count).integers(2, size=(200, count)).astype(float)
    assert [learning_verdict(Curve("paid", np.arange(count), row)).grade for row in tosses].count("good") <= 5


@pytest.mark.parametrize(
    ("share", "digits", "words"),
    [
        (0.995, 0, "99.5%"),
        (0.99996, 1, "99.996%"),
        (0.002, 0, "0.2%"),
        (1 - 1e-15, 0, "100%"),
        (0, 1, "0.0%"),
        (0.874, 0, "87%"),
    ],
)
def test_rounding_hides_neither_a_failure_nor_a_success(share, digits, words):
    assert percent(share, digits) == words


def test_one_failure_in_thousands_shows_wherever_the_score_does():
    trials = Trials(1 * (np.arange(5000) < 1), np.full(5000, 2), [])
    result = Evaluation(score_of(trials), score_of(trials), "", 0, None, "", trials)
    for words in (str(result), repr(result), policy_verdict(result, ()).headline):
        assert "99.98%" in words and "100" not in words


def test_one_goal_makes_one_table_in_which_a_controller_has_one_score(chromium, log, tmp_path):
    renamed = khepera.load_settings({"task": {"name": "mine"}}, NO_MAP)
    policies = [khepera.train(log, settings=settings) for settings in (khepera.load_settings(NO_MAP), renamed)]
    khepera.report([*policies, "bug", "hand-written"], tmp_path / "page.html", arena="posts")
    chromium.open(tmp_path / "page.html")
    assert len(chromium.all(".board")) == len(chromium.all(".board .verdict")) == 1
    names = [row.split()[0] for row in chromium.all(".board tbody th")]
    assert sorted(names) == ["bug", "hand-written", "kohonen", "kohonen", "random"]
    rows, beside = (
        dict(zip(names, chromium.all(".board tbody tr"), strict=True)),
        khepera.evaluate(policies[0], "posts"),
    )
    for name, score in (("bug", beside.bug), ("hand-written", beside.hand_written)):
        assert (
            f"{score.success:.1%}" in rows[name] and "{:.2f} to {:.2f}".format(*score.time_ratio_interval) in rows[name]
        )


@pytest.mark.parametrize(
    ("failures", "ratio", "words"),
    [
        (30, 2, "a succeeds more often than b: in 30 trials it alone"),
        (1, 3, "a is quicker: it takes 33%"),
        (5, 2, "no clear difference"),
    ],
)
def test_a_policy_is_called_better_only_beyond_the_interval(failures, ratio, words):
    def entry(name, failures, ratio):
        trials = Trials(1 * (np.arange(100) < failures), np.full(100, ratio), [])
        return Entry(name, "", None, Evaluation(score_of(trials), None, "", 0, None, "", trials))

    assert words in comparison_verdict(entry("a", 0, 2), entry("b", failures, ratio))


def test_the_reactions_of_the_hand_written_controller_are_the_known_ones(log):
    speeds = policy_figures.reactions(khepera.load_agent(khepera.train(log, method="hand-written")))
    turns = np.sign(speeds[..., 1] - speeds[..., 0])
    assert turns[0].tolist() == [1, 1, 1, 1, 0, -1, -1, -1, -1]  # towards the light
    assert not speeds[3].sum(axis=1).any()  # It spins before a wall.


def test_the_figures_for_notebooks_draw(folder):
    agent, log = khepera.load_agent(folder / "policy"), khepera.load_log(folder / "explore.log")
    figure = policy_figures.mapping_figure(agent, log.first(500), khepera.evaluate(agent, trials=2))
    assert [len(axes.lines[-1].get_xdata()) for axes in figure.axes[:2]] == [500, 500]
    steps = log_figures.trace_figure(replace(log, step=log.step + 7)).axes[2].xaxis.get_major_formatter()
    assert steps(3000, 0) == "3107"


@pytest.mark.parametrize("counters", [True, False])
def test_the_estimated_path_of_a_square_closes(tmp_path, counters):
    class Square(khepera.Controller):
        moves = iter(([(5, 5)] * 10 + [(-4, 4)] * 13) * 4 + [(0, 0)] * 2)

        def act(self, observation):
            return next(self.moves)

    khepera.drive(Square(), unpaced("sim://corner?seed=2"), steps=94, log=tmp_path / "log")
    path = edited(
        tmp_path / "log", tmp_path / "copy", lambda records: counters or [r.pop("counters") for r in records[1:]]
    )
    poses = estimated_poses(khepera.load_log(path))
    assert poses[-1] == pytest.approx([0, 0, 2 * np.pi], abs=1.5) and poses[:, 0].max() == pytest.approx(40, abs=2)


@pytest.mark.usefixtures("short_report")
def test_a_learn_run_shows_its_episodes_and_the_values_of_what_it_learned(chromium, tmp_path):
    learned = khepera.learn("q-table", unpaced("sim://corner"), steps=4000, log=tmp_path / "log")
    other = khepera.learn("q-net", unpaced("sim://corner"), steps=4000).policy
    khepera.report([learned.log, other, learned.policy], tmp_path / "page.html")
    chromium.open(tmp_path / "page.html")
    assert chromium.all("#file1 .figures h4")[0] == "Seconds per episode"
    assert f"arrivals {chromium.all('[data-kind=arrival] small')[0]}" == learned.summary.controller.status()
    assert (
        "q-table policy, which was learned in this log" in chromium.all(".panels")[0]
        and len(chromium.all(".choices .best")) == 1
    )
    assert chromium.all("#file3 .figures h4").count("Seconds per episode") == 0
    card = chromium.all("nav .card")[0]
    khepera.report([learned.log, replace(khepera.load_log(learned.log).first(900), path="")], tmp_path / "page.html")
    alone, short = chromium.open(tmp_path / "page.html").all("nav .card")
    assert alone.split()[2:] == card.split()[2:] and "Too short to tell" in short


@pytest.mark.usefixtures("short_report")
def test_a_policy_without_a_lamp_is_scored_on_trips_in_its_own_arena(tmp_path):
    lit = (Path(__file__).parents[2] / "config" / "arenas" / "rooms.toml").read_text()
    (tmp_path / "dark.toml").write_text(re.sub(r"(?m)^lamp.*", "", lit))
    policy = khepera.train(record(tmp_path / "log", 3000, arena=tmp_path / "dark.toml"))
    khepera.report(policy, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert re.search(r"4 trips to [-,\d]+ with a simulated Khepera I in <b>.*dark\.toml", page)
    assert "Succeeds in 100.0%" in page and "wandering null <small>" in page and "scored in posts" not in page
