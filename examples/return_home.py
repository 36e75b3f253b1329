"""Exercise 2: wander for a minute, and then return to within 10 cm of the start.

python return_home.py POLICY [--unpaced] PORT

The policy's map needs a place called home. Put the robot there, facing along the map's x axis.
"""

import random
import sys

import khepera

random.seed(0)


def wander(observation):
    """Spin away from what is ahead, and otherwise drive on in random curves."""
    left, right = observation.speeds
    if max(observation.proximity[1:5]) > 150 or max(observation.proximity[:6]) > 500:
        return (left, right) if left == -right != 0 else random.choice([(-6, 6), (6, -6)])
    return random.randint(7, 10), random.randint(7, 10)


policy = sys.argv[1]
home = khepera.places(policy).names["home"]
port = khepera.Connection(sys.argv[-1], unpaced="--unpaced" in sys.argv)
with khepera.Navigator(policy, port, start=(*home, 0)) as robot:
    robot.drive(wander, steps=600)
    print(f"After wandering, the robot is at {robot.pose}.")
    trip = robot.go_to("home")
    print(f"The way home took {trip.steps} steps: {trip.outcome}. {trip.reason}")
