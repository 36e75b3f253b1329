"""All that stops the wheels. Each part covers what the one before it cannot.

- `halting`: a stop that the robot has confirmed.
- `connection`: makes one when it opens and when it closes, and lets no thread move the robot afterwards.
- `signals`: stops or closes every connection when the program ends, or is interrupted or suspended.
- `guard`: a second process, `guard_process`, that stops the wheels when this one has died or hangs.
- `requests` and `command`: `khepera stop`, which asks the guard of whichever program holds the port.
"""
