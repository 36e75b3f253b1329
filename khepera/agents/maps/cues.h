/* From raw readings to cues. These follow the functions of the same names in khepera.perception, which explain them. */

static inline void kh_bridge_dropouts(khepera_state *s, const kh_fixed *raw) {
    for (int i = 0; i < KHEPERA_SENSORS; i++) {
        kh_fixed last = s->last_raw[i], margin = 3 * s->noise;
        int fell = raw[i] < s->floors[i] + margin && last - raw[i] > s->dropout;
        int vanished = !raw[i] && 2 * s->floors[i] > 3 * margin;
        s->readings[i] = (fell || vanished) && last > 0 ? last : raw[i];
        s->last_raw[i] = raw[i];
    }
}

static inline void kh_follow_common_rise(khepera_state *s, const kh_fixed *proximity) {
    kh_fixed rise = s->full_scale, highest = kh_mul(KH_HIGHEST, s->full_scale);
    for (int i = 0; i < KHEPERA_SENSORS; i++)
        if (!s->dead[i]) rise = kh_min(rise, proximity[i] - s->floors[i]);
    if (rise < kh_mul(KH_COMMON_RISE, s->full_scale) || rise >= highest) return;
    s->floor_cap = kh_min(s->floor_cap + rise, highest);
    for (int i = 0; i < KHEPERA_SENSORS && s->started; i++) s->floors[i] = kh_min(s->floors[i] + rise, highest);
}

static inline void kh_meet_robot(khepera_state *s, const kh_fixed *proximity) {
    int i, matches = 0, below = 0;
    s->started = KH_ONE;
    for (i = 0; i < KHEPERA_SENSORS; i++) {
        matches += kh_abs(proximity[i] - s->floors[i]) < 4 * s->noise && !s->dead[i];
        below |= proximity[i] - s->floors[i] < -5 * s->noise;
        s->recent[i] = proximity[i];
    }
    for (i = 0; i < KHEPERA_SENSORS && (below || !matches); i++) s->floors[i] = kh_min(proximity[i], s->floor_cap);
}

static inline void kh_track_floors(khepera_state *s, const kh_fixed *raw, kh_fixed turn) {
    kh_fixed margin = 3 * s->noise, *proximity = s->readings;
    kh_bridge_dropouts(s, raw);
    kh_follow_common_rise(s, proximity);
    if (!s->started) kh_meet_robot(s, proximity);
    for (int i = 0; i < KHEPERA_SENSORS; i++) {
        kh_fixed reading = proximity[i], turned;
        int steady = kh_abs(reading - s->recent[i]) < margin;
        s->steady_turn[i] = steady ? kh_within(s->steady_turn[i] + turn, -KH_HUGE, KH_HUGE) : 0;
        s->recent[i] = steady ? kh_towards(s->recent[i], reading, KH(0.1)) : reading;
        turned = kh_abs(s->steady_turn[i]);
        if (reading < s->floors[i] - margin) {
            s->floors[i] += reading > 0 ? (reading - s->floors[i]) / 2 : steady * (reading - s->floors[i]) / 20;
        } else if (turned > KH_STEADY_TURN) {
            kh_fixed cap = turned > KH_LONG_TURN ? kh_mul(KH_HIGHEST, s->full_scale) : s->floor_cap;
            if (reading < cap + margin) s->floors[i] = kh_towards(s->floors[i], s->recent[i], KH(0.2));
        }
    }
}

static inline void kh_closeness(const khepera_state *s, const kh_fixed *proximity, kh_fixed *closeness) {
    kh_fixed scale = kh_div(KH_ONE, kh_log1p(kh_div(KH_FULL_ECHO, KH_KNEE))), band = kh_mul(KH_DEAD_BAND, s->noise);
    for (int i = 0; i < KHEPERA_SENSORS; i++) {
        kh_fixed echo = proximity[i] - s->floors[i] - band;
        closeness[i] = echo > 0 && !s->dead[i] ? kh_mul(kh_log1p(kh_div(echo, s->knee)), scale) : 0;
    }
    for (int i = 0; i < KHEPERA_SENSORS; i++)
        for (int other = 0; other < KHEPERA_SENSORS && s->dead[i]; other++)
            closeness[i] = kh_max(closeness[i], kh_mul(s->stand_ins[i][other], closeness[other]));
}

/* The cues are ahead, aside and brightness. The light is kept in counts, so the thresholds are scaled by the noise. */
static inline void kh_light_direction(khepera_state *s, const kh_fixed *light, kh_fixed turn, kh_fixed *cues) {
    kh_fixed ahead = 0, aside = 0, strength, clear, rate, length, cosine, sine, turned_ahead, turned_aside, brightness;
    for (int i = 0; i < KHEPERA_SENSORS; i++) {
        ahead += kh_mul(s->dark[i] - light[i], s->compass[i][0]);
        aside += kh_mul(s->dark[i] - light[i], s->compass[i][1]);
    }
    strength = kh_hypot(ahead, aside);
    clear = kh_div(strength, kh_hypot(strength, kh_mul(KH_CLEAR, s->light_noise)));
    rate = kh_towards(KH_SLOWEST_MEMORY, KH_ONE, kh_mul(clear, clear));
    length = kh_hypot(strength, kh_mul(KH_FAINT, s->light_noise));
    kh_turn(turn, &cosine, &sine);
    turned_ahead = kh_mul(cosine, s->ahead) + kh_mul(sine, s->aside);
    turned_aside = kh_mul(cosine, s->aside) - kh_mul(sine, s->ahead);
    s->ahead = kh_towards(turned_ahead, kh_div(ahead, length), rate);
    s->aside = kh_towards(turned_aside, kh_div(aside, length), rate);
    length = kh_hypot(kh_hypot(s->ahead, s->aside), KH_DOUBT);
    brightness = kh_mul(kh_log1p(kh_div(strength, s->light_range / 20)), KH(1 / 3.4));
    s->brightness = kh_towards(s->brightness, brightness, kh_max(rate, KH(0.3)));
    cues[0] = kh_div(s->ahead, length);
    cues[1] = kh_div(s->aside, length);
    cues[2] = s->brightness;
}

static inline void kh_track_dark(khepera_state *s, const kh_fixed *light) {
    kh_fixed total = 0, limit = 2 * s->light_noise;
    int away[KHEPERA_SENSORS], count = 0, i;
    for (i = 0; i < KHEPERA_SENSORS; i++) {
        away[i] = kh_mul(s->facing[i][0], s->ahead) + kh_mul(s->facing[i][1], s->aside) < -KH(0.02) && s->light_works[i];
        if (away[i]) { total += (light[i] - s->dark[i]) / KHEPERA_SENSORS; count++; }
    }
    for (i = 0; i < KHEPERA_SENSORS; i++) {
        if (!away[i]) continue;
        s->dark[i] += kh_mul(KH_DARK_RATE, kh_within(light[i] - s->dark[i] - total / count * KHEPERA_SENSORS, -limit, limit));
    }
}

static inline kh_fixed kh_light_level(khepera_state *s, const kh_fixed *light, kh_fixed *headroom) {
    kh_fixed dimmest = 0, brightest = KH_HUGE, second = KH_HUGE;
    for (int i = 0; i < KHEPERA_SENSORS; i++) {
        if (s->first_light[i] < 0) s->first_light[i] = light[i];
        s->light_varies[i] |= light[i] != s->first_light[i];
        if (!s->light_works[i] || !s->light_varies[i]) continue;
        dimmest = kh_max(dimmest, light[i]);
        second = kh_min(second, kh_max(brightest, light[i]));
        brightest = kh_min(brightest, light[i]);
    }
    *headroom = kh_max(dimmest - s->brightest, s->light_range / 2);
    return second == KH_HUGE ? 0 : kh_div(kh_min(dimmest - brightest, 4 * (dimmest - second)), *headroom);
}

static inline int kh_is_under_lamp(
    khepera_state *s, kh_fixed usual, kh_fixed needed, int was_half, kh_fixed travel, kh_fixed light_ahead
) {
    int weaker = s->gradual && kh_mul(KH_GLIMPSE, usual) < s->approach && s->approach < kh_mul(KH_WEAKER_LAMP, usual);
    int sudden = s->since_full < KH_PASSING, well_in = s->run_in > (weaker ? 0 : kh_mul(KH(0.35), needed));
    int under = sudden && well_in && light_ahead > KH_STRAIGHT_AT && travel > 0;
    if (was_half && sudden && (light_ahead > KH_TOWARDS || !travel) && !s->hovered) s->hovered = s->period;
    s->hovered = s->hovered && s->since_full < KH_HOVERING ? kh_min(s->hovered + s->period, KH_HUGE) : 0;
    s->run_in = kh_max(s->run_in - kh_max(travel, 0) / 4, 0);
    s->approach = 0;
    return under || s->hovered > KH_PATIENCE;
}

static inline int kh_may_be_stronger(const khepera_state *s, kh_fixed usual, kh_fixed headroom) {
    int unseen = s->longest_approach < kh_mul(KH_GLIMPSE, usual) && usual < KH_ARENA_WIDE;
    int brighter = headroom < kh_mul(KH_BRIGHTER_ROOM, s->usual_headroom);
    return usual > KH_FAR_REACHING && (unseen || brighter);
}

static inline int kh_has_arrived(khepera_state *s, const kh_fixed *light, kh_fixed travel, kh_fixed light_ahead) {
    kh_fixed headroom, level = kh_light_level(s, light, &headroom), nearer = kh_mul(travel, light_ahead), bright;
    kh_fixed usual = kh_mul(s->usual_approach, kh_div(s->usual_headroom, headroom));
    kh_fixed needed = kh_max(KH_SHORTEST_RUN_IN, kh_mul(KH_RUN_IN_SHARE, kh_max(s->approach, usual)));
    int full = level >= s->arrival, half = level >= s->arrival / 2, was_half = s->last_level >= s->arrival / 2;
    int in_doubt, is_near;
    if (half && !was_half) s->gradual = level - s->last_level < KH_GRADUAL && light_ahead > KH_STRAIGHT_AT;
    s->last_level = level;
    s->since_full = full ? 0 : kh_min(s->since_full + kh_abs(travel), KH_HUGE);
    if (!half) return kh_is_under_lamp(s, usual, needed, was_half, travel, light_ahead);
    if (full) s->run_in = kh_within(s->run_in + nearer, 0, KH_HUGE);
    else s->approach = kh_within(s->approach + nearer, 0, KH_LONGEST_APPROACH);
    s->longest_approach = kh_max(s->longest_approach, s->approach);
    in_doubt = kh_may_be_stronger(s, usual, headroom);
    is_near = s->run_in > kh_mul(KH(0.6), needed) && !in_doubt;
    bright = in_doubt ? KH_SATURATED : kh_mul(s->arrival, kh_min(kh_div(usual, 2 * KH_FAR_REACHING), KH_ONE));
    if (is_near || level >= bright)
        s->waited = kh_min(s->waited + kh_div(s->period, is_near ? KH_PATIENCE_WHEN_NEAR : KH_PATIENCE) + 1, KH_ONE);
    s->headway = kh_max(s->headway + nearer, -KH_LARGEST_SETBACK);
    if (s->headway > KH_HEADWAY) {
        s->headway = s->waited = 0;
        s->hovered = kh_mul(s->hovered, KH_HOVER_MEMORY);
    }
    return s->waited >= KH_ONE || (full && s->run_in >= needed && !in_doubt);
}
