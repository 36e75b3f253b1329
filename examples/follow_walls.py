"""Exercise 1: follow the walls for two minutes, and never touch them.

python follow_walls.py [--unpaced] PORT

It needs no map. The numbers suit a Khepera I or II, whose sensors are numbered clockwise from the left.
"""

import sys

import khepera

SPEED = 8  # units of 8 mm/s
NEAR, FAINT = 250, 60  # proximity readings


class WallFollower(khepera.Controller):
    """It keeps the wall on its left."""

    steps_without_wall = 1000

    def act(self, observation):
        side, diagonal, *ahead = observation.proximity[:5]
        if max(ahead) > NEAR / 2 or diagonal > 2 * NEAR:
            return SPEED // 2, -SPEED // 2
        self.steps_without_wall = 0 if max(side, diagonal) > FAINT else self.steps_without_wall + 1
        if self.steps_without_wall > 60:  # There is no wall to go round, so it looks for one.
            return SPEED, SPEED
        turn = max(min((NEAR - side - diagonal) / NEAR, 1), -1) * 0.4
        return round(SPEED * (1 - turn) / 1.4), round(SPEED * (1 + turn) / 1.4)


port = khepera.Connection(sys.argv[-1], unpaced="--unpaced" in sys.argv)
with khepera.Navigator(None, port) as robot:
    robot.drive(WallFollower(), steps=1200)
    print(f"By its wheels alone, the robot is at {robot.pose}.")
