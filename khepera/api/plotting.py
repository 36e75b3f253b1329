"""`plot`: the picture of a log, a policy or a result, as a Matplotlib figure."""

import io
import os
from typing import cast

from matplotlib.figure import Figure

from khepera.agents.base import Agent
from khepera.agents.loading import Driver, load_agent
from khepera.agents.policy import Policy
from khepera.api.online_learning import Learned
from khepera.errors import wrong_kind
from khepera.evaluation.comparison import Comparison
from khepera.evaluation.results import Evaluation
from khepera.files import kind_of
from khepera.logs.reader import Log, load_log
from khepera.reports.comparison_figure import comparison_figure
from khepera.reports.figures import trajectory_figure
from khepera.reports.log_figures import trace_figure
from khepera.reports.policy_figures import policy_figure
from khepera.runtime.controller import Controller


def plot(subject: Log | Driver | Learned | Evaluation | Comparison) -> Figure:
    """A log's readings, what a policy has learned, an evaluation's paths, or a comparison's scores.

    No window opens. A notebook shows the figure, and `savefig` writes it.
    """
    if isinstance(subject, str | os.PathLike) and os.path.isfile(subject) and kind_of(subject) == "log":
        subject = load_log(subject)
    if isinstance(subject, Log):
        figure = trace_figure(subject)
    elif isinstance(subject, Comparison):
        figure = comparison_figure(subject)
    elif isinstance(subject, Evaluation):
        figure = trajectory_figure(subject.arena, subject.trials, subject.radius)
    elif not (isinstance(subject, str | os.PathLike | Policy | Agent | Controller | Learned) or callable(subject)):
        raise wrong_kind(subject, "a log, a policy, or the result of `learn`, `evaluate` or `compare`")
    else:
        figure = policy_figure(load_agent(cast(Driver, subject)))

    def as_png() -> bytes:
        figure.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()

    vars(figure)["_repr_png_"] = as_png  # By itself, IPython draws figures only once pyplot has made one.
    return figure
