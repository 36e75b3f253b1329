"""A pySerial port whose other end is a function in this process."""

import time
from typing import Any

import serial


class MemoryPort(serial.SerialBase):
    """Replies are ready at once. The baud rate and the other line settings have no effect."""

    _incoming = b""

    def _respond(self, data: bytes) -> bytes:
        raise NotImplementedError

    def open(self) -> None:
        self.is_open = True

    def close(self) -> None:
        self.is_open = False

    @property
    def in_waiting(self) -> int:
        return len(self._incoming)

    def read(self, size: int = 1) -> bytes:
        if not self._incoming and self.timeout:
            time.sleep(self.timeout)
        data, self._incoming = self._incoming[:size], self._incoming[size:]
        return data

    def write(self, data: Any) -> int:
        if not self.is_open:
            raise serial.PortNotOpenError()
        self._incoming += self._respond(bytes(data))
        return len(data)

    def reset_input_buffer(self) -> None:
        self._incoming = b""

    def reset_output_buffer(self) -> None:
        pass

    def _reconfigure_port(self) -> None:
        pass
