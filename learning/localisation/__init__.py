"""Finding a robot in a known map, from its odometry, its ranges and the light."""
