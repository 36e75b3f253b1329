"""The shape and limits of every setting. The values, and what they mean, are in the TOML presets."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from khepera.settings.robot import Line, RobotModel
from khepera.settings.values import Actions, Count, Discount, Fraction, NonNegative, Number, Positive, Rate, Table


class Collect(Table):
    steps: Count
    explorer: Literal["covering", "held", "uniform"]
    too_near: Rate


class RewardWeights(Table):
    approach: Number
    advance: Number
    obstacle: Number
    charge: Number
    wall: Number
    shelter: Number
    brightening: Number
    bump: Number
    lamp: Number


class TaskSettings(Table):
    name: str
    goal: Literal["lamp", "dark", "roam", "wall"]
    actions: Actions
    reward_from: Literal["sensors", "marks", "both"]
    mark_weight: NonNegative
    arrival: Rate
    reward: RewardWeights


MapSide = Annotated[int, Meta(ge=2, le=10)]


class Kohonen(Table):
    obstacle_map: tuple[MapSide, MapSide]
    light_map: tuple[MapSide, MapSide]
    marks_light_map: tuple[MapSide, MapSide]
    discount: Discount
    far_discount: Discount
    reversal_cost: NonNegative
    mirror: bool
    magnify: Fraction


class Places(Table):
    learn: bool
    names: Annotated[list[Annotated[str, Meta(min_length=1, max_length=64)]], Meta(max_length=9)]


PaperSide = Annotated[int, Meta(ge=2, le=64)]


class Paper(Table):
    map: tuple[PaperSide, PaperSide]
    maps: Annotated[int, Meta(ge=1, le=100)]
    actions: Actions
    light_scale: Positive
    light_knee: Positive
    map_steps: Annotated[int, Meta(ge=1000, le=10_000_000)]
    map_rate: tuple[Rate, Rate]
    neighbour_share: Fraction
    activity_rate: Rate
    position_rate: Rate
    reward_rate: Rate
    radial_width: Annotated[float, Meta(ge=0.05, le=100)]
    q_rate: Rate
    discount: Discount


Replays = Annotated[int, Meta(ge=0, le=1000)]  # More would not fit into one step.
Size = Annotated[int, Meta(ge=1, le=10_000)]


class Learn(Table):
    steps: Count
    discount: Discount
    randomness: Fraction
    reversal_cost: NonNegative
    buffer_size: Annotated[int, Meta(ge=1, le=1_000_000)]
    passes: Annotated[int, Meta(ge=1, le=1000)]
    log_updates: Count
    passive_steps: Annotated[int, Meta(ge=0)]
    deterministic: bool
    progress_estimators: bool
    heterogeneous_rewards: bool
    frozen: list[Literal["avoid", "light", "wall", "taught"]]


class QTable(Table):
    replays: Replays


class QNet(Table):
    hidden: Size
    rate: Rate
    largest_td_error: Positive
    replays: Replays


class Hedger(Table):
    capacity: Size
    bandwidth: Positive
    rate: Rate
    replays: Replays


class Srv(Table):
    tolerance: Positive
    replays: Replays
    mean_rate: Positive
    expectation_rate: Rate
    critic_rate: Rate
    deviation: tuple[Positive, Positive]


class Fuzzy(Table):
    tolerance: Positive
    replays: Replays
    rate: Rate
    critic_rate: Rate
    noise: NonNegative


class Mataric(Table):
    replays: Replays
    turning_weight: NonNegative
    clearing_weight: NonNegative


class MaesBrooks(Table):
    replays: Replays
    reliable: Fraction
    strong: Fraction
    evidence: Positive
    harmful: Fraction
    memory: Rate


class HqL(Table):
    replays: Replays


class WLearning(HqL):
    slowest_rate: Rate
    avoid_strength: Positive


class RlLstm(Table):
    steps: Count
    rest: Annotated[float, Meta(ge=3, le=600)]
    rate: Rate
    discount: Discount
    kappa: Rate
    trace: Fraction
    replays: Replays


class CqL(Table):
    steps: Count
    module_rate: Rate
    gate_rate: Rate
    bias_rate: Rate
    epsilon: Fraction
    replays: Replays


SHORTEST_PERIOD, LONGEST_PERIOD = 0.02, 1  # seconds


class Settings(Table):
    model: str
    method: str
    period: Annotated[float, Meta(ge=SHORTEST_PERIOD, le=LONGEST_PERIOD)]
    top_speed: Annotated[float, Meta(ge=8, le=1000)]
    tether: bool
    edges: bool
    light_polarity: Literal["auto", "falls", "rises"]
    collect: Collect
    task: TaskSettings
    kohonen: Kohonen
    places: Places
    paper: Paper
    learn: Learn
    q_table: QTable
    q_net: QNet
    hedger: Hedger
    srv: Srv
    fuzzy: Fuzzy
    mataric: Mataric
    maes_brooks: MaesBrooks
    hq_l: HqL
    w_learning: WLearning
    rl_lstm: RlLstm
    cq_l: CqL
    agents: dict[str, dict[str, Any]]  # a table for each of the user's own agents, which checks it
    robot: RobotModel
    line: Line
    given: Annotated[tuple[str, ...], Meta(max_length=0)] = ()  # the dotted keys that the user gave; set by loading
