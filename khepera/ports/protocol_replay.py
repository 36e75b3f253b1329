"""replay://LOG: answers with the bytes that the robot sent when the log was recorded."""

from typing import Any

from khepera.errors import EndOfReplay
from khepera.logs.reader import read_header, read_records
from khepera.logs.records import Step
from khepera.ports.memory import MemoryPort
from khepera.robot.dialects import dialect_named
from khepera.robot.dialects.base import UNKNOWN_COMMAND


class Serial(MemoryPort):
    """The recording ignores the speeds that it is sent. A speed command after a reading moves it on by one step."""

    def open(self) -> None:
        self._path = str(self.port).partition("://")[2]
        robot = read_header(self._path).robot
        dialect = dialect_named(robot.dialect)
        # What is no part of a step gets a plain answer. A recording has no battery to run down.
        standing = [
            (dialect.versions, robot.versions),
            (dialect.speeds, (0, 0)),
            (dialect.battery, dialect.full_battery),
            *((request, ()) for request in (dialect.stop, dialect.reset_motors, dialect.end_autonomy)),
        ]
        self._standing = {request.key: dialect.spell(request, values) for request, values in standing if request}
        self._drive, self._last_reading = dialect.stop.key, dialect.light.key
        self._steps = read_records(self._path, Step)
        self._step = next(self._steps, None)
        self._was_read = False
        super().open()

    def close(self) -> None:
        if self.is_open:
            self._steps.close()
        super().close()

    def write(self, data: Any) -> int:
        key = chr(data[0])
        if key == self._drive and self._was_read:
            self._step, self._was_read = next(self._steps, None), False
        if key in self._standing:
            reply = self._standing[key]
        elif self._step is None:
            raise EndOfReplay(f"The replay of {self._path} has reached the end of the log.")
        else:
            self._was_read |= key == self._last_reading
            reply = self._step.raw.get(key, UNKNOWN_COMMAND)
        self._incoming += reply.encode("latin-1", "replace")
        return len(data)
