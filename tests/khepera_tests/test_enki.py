"""The outside check itself: Enki's Khepera answers the real driver and the installed command."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import command, press_ctrl_c, running

import khepera

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(
    not ((ROOT / "tools").is_dir() and Path("/usr/include/enki").is_dir() and shutil.which("g++")),
    reason="needs Enki and g++",
)
def test_enki_sees_touches_and_forgets_a_wall(tmp_path):
    arena = tmp_path / "arena.toml"
    arena.write_text(
        "size = [800, 600]\nstart = { x = 300, y = 300, heading = 0 }\nwalls = [{ start = [452, 0], end = [452, 600] }]"
    )
    with running(sys.executable, "-m", "tools", "enki", arena, cwd=ROOT) as server:
        port, fronts = server.stdout.readline().strip(), []
        with khepera.Khepera(port) as robot:
            robot.set_counters()
            for speed in [10] * 20 + [-10] * 20:  # 8 mm a step, from 120 mm before the wall
                robot.set_speeds(speed, speed)
                fronts.append(np.mean(robot.proximity()[2:4]))
                if len(fronts) == 20:
                    assert robot.counters() == pytest.approx((2000, 2000), rel=0.03)
        assert fronts[0] < 50 < fronts[7] < 200 and fronts[19] > 700 and max(fronts[-5:]) < 50
        command("collect", "--port", port, "--unpaced", "--steps", 20, "--out", tmp_path / "log")
        press_ctrl_c(server)
        assert 4 <= int(re.search(r"after (\d+) steps in contact", server.stdout.read())[1]) <= 7
    assert len(khepera.load_log(tmp_path / "log")) == 20
