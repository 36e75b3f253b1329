"""Searches the settings of each method with the same budget, on cases that are not scored.

Candidate 0 is the defaults. The others scale each searched setting by a random factor from a third to three. Every
candidate trains on the same logs, with the same reward, and drives among the same unseen posts. The defaults are kept
unless another candidate has more than one point more success.
"""

import functools
from collections.abc import Iterator
from unittest import mock

import click
import numpy as np

import khepera
from khepera.agents.hand_written import HandWritten
from khepera.tables import percent
from tools.cases.boxes import Boxed
from tools.cases.robots import HELD_OUT, NO_MAP, model_of

# Settings that size the arrays are left out, and so is `hedger.bandwidth`, which early policies take from the defaults.
SEARCHED = {
    "kohonen": "kohonen.discount kohonen.reversal_cost kohonen.magnify",
    "paper": "paper.discount paper.light_scale paper.light_knee paper.radial_width",
    "hand-written": "gains.blocked gains.free gains.pull gains.push gains.shyness",
    "q-table": "learn.discount learn.reversal_cost",
    "q-net": "learn.discount learn.reversal_cost q_net.rate q_net.largest_td_error",
    "hedger": "learn.discount learn.reversal_cost hedger.rate",
    "mataric": "mataric.turning_weight mataric.clearing_weight",
    "srv": "learn.discount srv.mean_rate srv.critic_rate srv.tolerance",
    "fuzzy": "learn.discount fuzzy.rate fuzzy.noise fuzzy.critic_rate fuzzy.tolerance",
    "hq-l": "learn.discount learn.reversal_cost",
    "w-learning": "learn.discount learn.reversal_cost w_learning.slowest_rate w_learning.avoid_strength",
    "maes-brooks": "maes_brooks.strong maes_brooks.harmful maes_brooks.evidence",
}
SHARES = ("rate", "discount", "magnify")  # settings that cannot be over 1
MARGIN = 0.01  # of success; a smaller lead is noise


def candidates(method: str, count: int) -> Iterator[dict[str, dict[str, float]]]:
    defaults, random = khepera.load_settings(), np.random.default_rng(0)
    for number in range(count):
        tables: dict[str, dict[str, float]] = {}
        for table, key in (dotted.split(".") for dotted in SEARCHED[method].split()):
            usual = getattr(HandWritten.gains if table == "gains" else getattr(defaults, table), key)
            factor = 3 ** random.uniform(-1, 1) if number else 1
            value = 1 - (1 - usual) * factor if key == "discount" else usual * factor
            value = np.clip(value, 0.001, 1) if key.endswith(SHARES) else value
            tables.setdefault(table, {})[key] = float(f"{value:.3g}")
        yield tables


@functools.cache
def _log(robot: Boxed) -> khepera.Log:
    return robot.record(15_000)


def success(method: str, candidate: dict[str, dict[str, float]], robot: Boxed) -> float:
    tables = {name: table for name, table in candidate.items() if name != "gains"}
    settings = robot.settings(tables, NO_MAP)  # A map of one arena is no help in another.
    with mock.patch.object(HandWritten, "gains", HandWritten.gains._replace(**candidate.get("gains", {}))):
        policy = khepera.train(_log(robot), method=method, settings=settings)
        return robot.score(policy)[0]


@click.command(help=__doc__)
@click.argument("methods", nargs=-1, type=click.Choice(list(SEARCHED)))
@click.option("--candidates", "count", default=12, type=click.IntRange(2))
@click.option("--logs", default=6, type=click.IntRange(1, HELD_OUT), help="The two small robots take turns.")
def tune(methods: tuple[str, ...], count: int, logs: int) -> None:
    robots = [Boxed(number, model_of(number)) for number in range(logs)]
    click.echo("| method | defaults | best of the others | chosen |")
    for method in methods or SEARCHED:
        tried = list(candidates(method, count))
        scores = [np.mean(list(map(functools.partial(success, method, one), robots))) for one in tried]
        best = 1 + int(np.argmax(scores[1:]))
        chosen = tried[best] if scores[best] > scores[0] + MARGIN else "the defaults"
        click.echo(f"| {method} | {percent(scores[0], 1)} | {percent(scores[best], 1)} | {chosen} |")
