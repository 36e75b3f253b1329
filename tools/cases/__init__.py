"""The seeded robots and arenas that the tools measure on, and the two outside worlds: Enki and Evorobot."""
