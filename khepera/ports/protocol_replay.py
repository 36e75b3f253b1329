"""replay://LOG: answers with the bytes that the robot sent when the log was recorded."""

from khepera.errors import EndOfReplay
from khepera.logs.reader import read_header, read_records
from khepera.logs.records import Step
from khepera.ports.memory import MemoryPort


class Serial(MemoryPort):
    """The recording ignores the speeds that it is sent. A `D` after a reading moves it on by one step."""

    def open(self) -> None:
        self._path = str(self.port).partition("://")[2]
        self._versions = read_header(self._path).robot.versions
        self._steps = read_records(self._path, Step)
        self._step = next(self._steps, None)
        self._was_read = False
        super().open()

    def close(self) -> None:
        if self.is_open:
            self._steps.close()
        super().close()

    def _respond(self, data: bytes) -> bytes:
        letter = data[:1].decode("latin-1")
        if letter == "B":
            return f"b,{','.join(self._versions)}\r\n".encode()
        if letter == "D":
            if self._was_read:
                self._step, self._was_read = next(self._steps, None), False
            return b"d\r\n"
        if self._step is None:
            raise EndOfReplay(f"The replay of {self._path} has reached the end of the log.")
        self._was_read = True
        return self._step.raw.get(letter, "Command not found\r\n").encode("latin-1", "replace")
