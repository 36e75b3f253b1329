import pytest
from hypothesis import given, strategies as st

from khepera.errors import ReplyError
from khepera.robot.dialects import KHEPERA

readings = st.lists(st.integers(0, 1023), min_size=8, max_size=8)


def reply(values):
    return f"n,{','.join(map(str, values))}\r\n".encode()


@given(readings)
def test_any_sound_reply_parses(values):
    assert list(KHEPERA.proximity.parse(reply(values))) == values


@given(readings, st.data())
def test_no_cut_reply_parses(values, data):
    line = reply(values)
    start = data.draw(st.integers(0, len(line)))
    for part in (line[:start], line[start:]):
        if part != line:
            with pytest.raises(ReplyError):
                KHEPERA.proximity.parse(part)


@given(readings, st.data(), st.binary(min_size=1, max_size=3).filter(lambda noise: not noise.isdigit()))
def test_noise_never_changes_a_reading(values, data, noise):
    line = reply(values)
    place = data.draw(st.integers(0, len(line)))
    try:
        parsed = KHEPERA.proximity.parse(line[:place] + noise + line[place:])
    except ReplyError:
        return
    assert list(parsed) == values


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b"o,1,2,3,4,5,6,7,8\r\n", "another command"),
        (b"n,1,2,3,4,5,6,7\r\n", "malformed"),
        (b"n,1,2,3,4,5,6,7,8,9\r\n", "malformed"),
        (b"n,1,2,3,4,5,6,7,1_0\r\n", "malformed"),
        (b"n,1,2,3,4,5,6,7,1024\r\n", "outside 0 to 1023"),
        (b"n,1,2,3,4,5,6,7,-1\r\n", "outside 0 to 1023"),
        (b"n,1,2,3,4,5,6,7,8", "cut short"),
        (b"Command not found\r\n", "refusal"),
        (b"z,Protocol error\r\n", "refusal"),
    ],
)
def test_each_fault_is_named(line, complaint):
    with pytest.raises(ReplyError, match=complaint):
        KHEPERA.proximity.parse(line)


def test_commands_are_spelt_as_documented():
    assert KHEPERA.set_speeds(-127, 5.0).line == b"D,-127,5\n"
    assert KHEPERA.move_to(1000, -1000).line == b"C,1000,-1000\n"


@pytest.mark.parametrize("speed", [128, -128, 1.5, float("nan")])
def test_impossible_speeds_are_never_sent(speed):
    with pytest.raises(ValueError, match="wheel speed"):
        KHEPERA.set_speeds(speed, 0)
