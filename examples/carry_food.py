"""Exercise 3: carry food home as often as possible in five minutes.

python carry_food.py POLICY [--unpaced] PORT

The policy's map needs places called food and home. The robot may start anywhere. It lights an LED while it carries.
"""

import sys

import khepera

SECONDS = 300


def reach(robot, place):
    """Try until it is there, or the time is up."""
    while robot.seconds < SECONDS:
        trip = robot.go_to(place, progress=lambda trip: robot.seconds >= SECONDS and robot.cancel())
        if trip.outcome == "arrived":
            return True
        print(f"The trip to {place} ended: {trip.outcome}. {trip.reason}")
    return False


port = khepera.Connection(sys.argv[-1], unpaced="--unpaced" in sys.argv)
with khepera.Navigator(sys.argv[1], port) as robot:
    loads = 0
    while reach(robot, "food"):
        robot.set_led(1, True)
        loads += reach(robot, "home")
        robot.set_led(1, False)
    print(f"The robot has carried {loads} loads home.")
