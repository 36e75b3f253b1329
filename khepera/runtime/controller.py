"""What the loop expects of a controller."""

from khepera.logs.records import Episode, Order
from khepera.perception.observation import STOP, Observation, Speeds

__all__ = ["STOP", "Controller", "Observation", "Speeds", "speeds_from"]


class Controller:
    """Turns observations into wheel speeds. Slow set-up belongs in `__init__`, before the wheels turn."""

    outcome = ""  # Set this to end the run after the present step.
    reason = ""  # why, in a sentence, if that outcome is a failure
    notice = ""  # Set this to tell the person something.
    episode: Episode | None = None  # The log records that it ended with the present step.
    orders: tuple[Order, ...] = ()  # The log records these with the present step.
    key_help = ""
    # If it is known: the radians that unequal wheels add in each wheel base of travel, in the sense of right > left.
    drift: float | None = None
    destination = ""  # where it is if the outcome is "arrived"

    def act(self, observation: Observation) -> Speeds:
        raise NotImplementedError

    def status(self) -> str:
        """A few words for the progress bar."""
        return ""

    def picture(self) -> list[str]:
        """Lines of text to show below the sensors in the live view. Another thread calls this."""
        return []


def speeds_from(controller: Controller, observation: Observation) -> Speeds:
    speeds = controller.act(observation)
    try:
        left, right = speeds
    except (TypeError, ValueError):
        raise TypeError(f"{type(controller).__name__}.act must return two wheel speeds, not {speeds!r}") from None
    return left, right
