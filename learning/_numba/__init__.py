"""Gone once the simulator imports `learning.lanes`."""
