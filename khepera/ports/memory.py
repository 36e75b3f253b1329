"""A pySerial port whose other end is in this process."""

import time

import serial

_NAP = 0.0002  # seconds; under a byte's time at 38400 baud


class MemoryPort(serial.SerialBase):
    """A subclass has `write`, and adds the answers to `_incoming`. The line's settings have no effect."""

    _incoming = b""

    def open(self) -> None:
        self.is_open = True

    def close(self) -> None:
        self.is_open = False

    def read_all(self) -> bytes:
        data, self._incoming = self._incoming, b""
        return data

    @property
    def in_waiting(self) -> int:
        self._incoming = self.read_all()
        return len(self._incoming)

    def read(self, size: int = 1) -> bytes:
        if self.timeout and not self.in_waiting:
            time.sleep(min(self.timeout, _NAP))  # A read may come back short; waiting longer would delay a reply.
        data = self.read_all()
        self._incoming = data[size:]
        return data[:size]

    def reset_input_buffer(self) -> None:
        self.read_all()

    def reset_output_buffer(self) -> None:
        pass

    def _reconfigure_port(self) -> None:
        pass
