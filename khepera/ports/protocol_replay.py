"""replay://LOG: answers with the bytes that the robot sent when the log was recorded."""

from khepera.errors import EndOfReplay
from khepera.logs.reader import read_header, read_records
from khepera.logs.records import Step
from khepera.ports.memory import MemoryPort


class Serial(MemoryPort):
    """The recording ignores the speeds that it is sent. A `D` after a reading moves it on by one step."""

    def open(self) -> None:
        self._path = str(self.port).partition("://")[2]
        versions = ",".join(read_header(self._path).robot.versions)
        # What is no part of a step gets a plain answer. A recording has no battery to run down.
        self._standing = {"B": f"b,{versions}\r\n", "D": "d\r\n", "M": "m\r\n", "V": "v,8,0\r\n"}
        self._steps = read_records(self._path, Step)
        self._step = next(self._steps, None)
        self._was_read = False
        super().open()

    def close(self) -> None:
        if self.is_open:
            self._steps.close()
        super().close()

    def _send(self, data: bytes) -> None:
        letter = data[:1].decode("latin-1")
        if letter == "D" and self._was_read:
            self._step, self._was_read = next(self._steps, None), False
        if letter in self._standing:
            reply = self._standing[letter]
        elif self._step is None:
            raise EndOfReplay(f"The replay of {self._path} has reached the end of the log.")
        else:
            self._was_read |= letter == "O"
            reply = self._step.raw.get(letter, "Command not found\r\n")
        self._incoming += reply.encode("latin-1", "replace")
