/* Policy {{ policy.fingerprint }} for the {{ dialect.title }}, written by khepera. C99; needs no library.
 *
 * It carries the policy's reflexes and not its map: it steers by what it senses now, and does not know where it is.
 *
 *     khepera_state state;
 *     long speeds[2] = {0, 0};
 *     khepera_start(&state);
 *     while (!khepera_step(&state, proximity, light, speeds)) { set the wheels to speeds; wait; read the sensors }
 *
 * Call khepera_step every KHEPERA_PERIOD_MS with the raw readings. `speeds` holds the last command, and receives the
 * next. The result is 1 at the lamp. The wheels are then yours to stop, as they are if the robot gets stuck.
 * All arithmetic is in integers, so the processor needs no floating-point unit.
 */
#ifndef KHEPERA_POLICY_H
#define KHEPERA_POLICY_H

#define KHEPERA_PERIOD_MS {{ (about.period * 1000) | round | int }}
#define KHEPERA_SENSORS {{ dialect.ring }}

{% include "fixed_point.h" %}
#define KH_BLEND {{ blend }}
#define KH_ACTIONS {{ actions | length }}
#define KH_INPUTS {{ sensors | length }}
#define KH_TOP_SPEED {{ about.top_speed }}L
#define KH_COARSE {{ coarse }} /* The maps drop this many bits, so that their products take 16-bit multiplications. */
{% for name, value in constants.items() %}#define KH_{{ name }} KH({{ value }})
{% endfor %}
typedef struct {
{% for name, value in state.items() %}    kh_fixed {{ name }}{% for size in value.shape %}[{{ size }}]{% endfor %};
{% endfor %}} khepera_state;

static const khepera_state kh_first_state = {
{% for value in state.values() %}{{ value | c }},
{% endfor %}};
static const int kh_obstacle_sensors[] = {{ sensors | c }};
static const kh_fixed kh_light_scales[] = {{ light_scales | c }};
static const long kh_actions[][2] = {{ actions | c }};
static const short kh_obstacle_map[] = {{ obstacle_map.ravel() | c }};
static const short kh_light_map[] = {{ light_map.ravel() | c }};
/* An action's value is the sum of three, one for each pair of the obstacle unit, light unit and last action. */
{% for name, values in q.items() %}static const short kh_q_{{ name }}{% for size in values.shape %}[{{ size }}]{% endfor %} = {{ values | c }};
{% endfor %}
{% include "cues.h" %}
/* The nearest unit and a few others, with weights that blend their templates into the sample. Returns how many. */
static inline int kh_blend(const short *sample, const short *map, int count, int inputs, int *units, kh_fixed *weights) {
    short mixture[KH_INPUTS + 3], rest[KH_INPUTS + 3];
    for (int slot = 0; slot < KH_BLEND; slot++) {
        const short *cell = map;
        kh_fixed best_along = 0, best_length = 1, share;
        int best = -1, i;
        for (i = 0; i < inputs; i++) {
            if (!slot) mixture[i] = sample[i];
            rest[i] = (short)(sample[i] - mixture[i]);
        }
        for (int unit = 0; unit < count; unit++, cell += inputs) {
            kh_fixed along = !slot, length = 0;
            for (i = 0; i < inputs && slot; i++) along += (kh_fixed)(short)(cell[i] - mixture[i]) * rest[i];
            if (along <= 0) continue;
            for (i = 0; i < inputs; i++) {
                short offset = (short)(cell[i] - mixture[i]);
                length += (kh_fixed)offset * offset;
            }
            if ((long long)along * best_length > (long long)best_along * length) {
                best = unit;
                best_along = along;
                best_length = length;
            }
        }
        if (best < 0) return slot;
        share = slot && best_along < best_length ? kh_div(best_along, best_length) : KH_ONE;
        for (i = 0; i < inputs; i++) mixture[i] = (short)kh_towards(mixture[i], map[best * inputs + i], share);
        for (i = 0; i < slot; i++) weights[i] = kh_mul(weights[i], KH_ONE - share);
        units[slot] = best;
        weights[slot] = share;
    }
    return KH_BLEND;
}

static inline void kh_add(kh_fixed *values, kh_fixed weight, const short *row) {
    short share = (short)(weight / 4);
    for (int action = 0; action < KH_ACTIONS; action++) values[action] += (kh_fixed)share * row[action];
}

static inline short kh_coarse(kh_fixed input) {
    return (short)((kh_min(input, KH({{ largest_input }})) + (1 << KH_COARSE) / 2) >> KH_COARSE);
}

/* The last speeds may be no action's. Their turn matters most. */
static inline int kh_nearest_action(const long *speeds) {
    long least = 0;
    int nearest = 0;
    for (int action = 0; action < KH_ACTIONS; action++) {
        kh_fixed left = (kh_fixed)(kh_actions[action][0] - speeds[0]), right = (kh_fixed)(kh_actions[action][1] - speeds[1]);
        long distance = 100 * kh_abs(right - left) + kh_abs(right + left);
        if (!action || distance < least) { least = distance; nearest = action; }
    }
    return nearest;
}

static inline void khepera_start(khepera_state *state) { *state = kh_first_state; }

static inline int khepera_step(khepera_state *s, const int *raw_proximity, const int *raw_light, long speeds[2]) {
    kh_fixed proximity[KHEPERA_SENSORS], light[KHEPERA_SENSORS], closeness[KHEPERA_SENSORS], cues[3], values[KH_ACTIONS];
    kh_fixed difference = kh_div((kh_fixed)(speeds[1] - speeds[0]), KH_TOP_SPEED);
    kh_fixed travel = kh_mul(kh_div((kh_fixed)(speeds[1] + speeds[0]), 2 * KH_TOP_SPEED), s->mm_per_unit);
    kh_fixed turn = kh_mul(s->turn_now, difference) + kh_mul(s->turn_next, s->last_difference);
    kh_fixed weights[2][KH_BLEND];
    short obstacle_inputs[KH_INPUTS], light_inputs[3];
    int units[2][KH_BLEND], counts[2], i, arrived, best = 0, last = kh_nearest_action(speeds);
    s->last_difference = difference;
    for (i = 0; i < KHEPERA_SENSORS; i++) {
        proximity[i] = KH_ONE * raw_proximity[i];
        light[i] = KH_ONE * ({% if not about.calibration.light_falls %}{{ dialect.full_scale }} - {% endif %}raw_light[i]);
    }
    kh_track_floors(s, proximity, turn);
    kh_closeness(s, s->readings, closeness);
    kh_light_direction(s, light, turn, cues);
    kh_track_dark(s, light);
    arrived = kh_has_arrived(s, light, travel, cues[0]);

    for (i = 0; i < KH_INPUTS; i++) obstacle_inputs[i] = kh_coarse(closeness[kh_obstacle_sensors[i]]);
    for (i = 0; i < 3; i++) light_inputs[i] = kh_coarse(kh_mul(cues[i], kh_light_scales[i]));
    counts[0] = kh_blend(obstacle_inputs, kh_obstacle_map, {{ obstacle_map | length }}, KH_INPUTS, units[0], weights[0]);
    counts[1] = kh_blend(light_inputs, kh_light_map, {{ light_map | length }}, 3, units[1], weights[1]);
    for (i = 0; i < KH_ACTIONS; i++) values[i] = 0;
    for (i = 0; i < counts[1]; i++) kh_add(values, weights[1][i], kh_q_light_last[units[1][i]][last]);
    for (i = 0; i < counts[0]; i++) {
        kh_add(values, weights[0][i], kh_q_obstacle_last[units[0][i]][last]);
        for (int j = 0; j < counts[1]; j++)
            kh_add(values, kh_mul(weights[0][i], weights[1][j]), kh_q_obstacle_light[units[0][i]][units[1][j]]);
    }
    for (i = 1; i < KH_ACTIONS; i++) best = values[i] > values[best] ? i : best;
    speeds[0] = kh_actions[best][0];
    speeds[1] = kh_actions[best][1];
    return arrived && {{ (about.goal == "lamp") | int }};
}

#endif
