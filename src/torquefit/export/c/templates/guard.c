void {{ name }}_guard_defaults({{ name }}_guard_settings *settings, double period) {
    static const double torque_limit[JOINTS] = {{ bounds.torque_limit | numbers }};
    static const double rate_limit[JOINTS] = {{ bounds.rate_limit | numbers }};
    static const double learned_limit[JOINTS] = {{ bounds.learned_limit | numbers }};
    for (int k = 0; k < JOINTS; k++) {
        settings->kp[k] = settings->kd[k] = settings->ki[k] = 0;
        settings->torque_limit[k] = torque_limit[k];
        settings->rate_limit[k] = rate_limit[k];
        settings->learned_limit[k] = learned_limit[k];
    }
    settings->period = period;
    settings->max_age = {{ stale_periods }} * period;
    settings->without = 0;
}

int {{ name }}_guard_start({{ name }}_guard *guard, const {{ name }}_guard_settings *settings) {
    const {{ name }}_guard_settings *s = settings;
    int good = s->period > 0 && s->max_age > 0 && s->period + s->max_age < HUGE_VAL;
    for (int k = 0; k < JOINTS; k++) {
        good &= s->kp[k] >= 0 && s->kd[k] >= 0 && s->ki[k] >= 0 && s->learned_limit[k] >= 0;
        good &= s->torque_limit[k] > 0 && s->rate_limit[k] > 0;
        good &= s->kp[k] + s->kd[k] + s->ki[k] + s->learned_limit[k] + s->torque_limit[k] + s->rate_limit[k] < 1e100;
        guard->wanted[k] = guard->seen[k] = guard->torque[k] = guard->integral[k] = guard->learned[k] = 0;
    }
    guard->settings = *settings;
    guard->has_wanted = guard->has_seen = guard->has_torque = 0;
    guard->trust = guard->barred = 0;
    {{ name }}_reset(&guard->model);
    return !good;
}

{% if network %}
/* Bounds the network's torque, and fades it out while it is wild or far from the training motion. */
static unsigned weigh_network({{ name }}_guard *guard, const double *dq, double dt) {
    static const double middle[JOINTS] = {{ bounds.middle | numbers }};
    static const double half_range[JOINTS] = {{ bounds.reach | numbers }};
    static const double top_speed[JOINTS] = {{ bounds.top_speed | numbers }};
    const double *learned = guard->model.learned, *limit = guard->settings.learned_limit;
    unsigned reasons = 0;
    double share = 0;
    for (int k = 0; k < JOINTS; k++)
        share = greater(share, greater(fabs(guard->wanted[k] - middle[k]) / half_range[k], fabs(dq[k]) / top_speed[k]));
    double deserved = clip(1 - (share - 1) / {{ range_margin }}, 0, 1);
    if (deserved < 1) reasons |= {{ NAME }}_OUT_OF_RANGE;
    if (!within(learned, HUGE_VAL)) {
        /* A restarted network is finite for a while, even if it is broken for good. */
        guard->model.network_started = 0;
        guard->barred = {{ fade_in }};
    }
    if (guard->barred > 0) {
        reasons |= {{ NAME }}_BAD_NETWORK;
        guard->barred -= dt;
    } else {
        for (int k = 0; k < JOINTS; k++) {
            guard->learned[k] = clip(learned[k], -limit[k], limit[k]);
            if (guard->learned[k] != learned[k]) reasons |= {{ NAME }}_LEARNED_LIMIT;
        }
    }
    if (reasons & ({{ NAME }}_BAD_NETWORK | {{ NAME }}_LEARNED_LIMIT)) deserved = 0;
    guard->trust += clip(deserved - guard->trust, -dt / {{ fade_out }}, dt / {{ fade_in }});
    return reasons;
}

{% endif %}
static unsigned limit_torque({{ name }}_guard *guard, const double *asked, double dt) {
    const {{ name }}_guard_settings *s = &guard->settings;
    unsigned reasons = 0;
    for (int k = 0; k < JOINTS; k++) {
        const double bounded = clip(asked[k], -s->torque_limit[k], s->torque_limit[k]);
        const double step = s->rate_limit[k] * dt, last = guard->torque[k];
        guard->torque[k] = guard->has_torque ? clip(bounded, last - step, last + step) : bounded;
        if (bounded != asked[k]) reasons |= {{ NAME }}_TORQUE_LIMIT;
        if (guard->torque[k] != bounded) reasons |= {{ NAME }}_RATE_LIMIT;
    }
    guard->has_torque = 1;
    return reasons;
}

unsigned {{ name }}_guard_step({{ name }}_guard *guard, const double *q_wanted, const double *dq_wanted,
    const double *ddq_wanted, const double *q, const double *dq, double dt, double age, double *torque) {
    static const double still[JOINTS] = {0}, turn = 6.283185307179586;
    static const double endless[JOINTS] = {{ bounds.endless | numbers }};
    const {{ name }}_guard_settings *s = &guard->settings;
    double asked[JOINTS], error[JOINTS], integral[JOINTS];
    unsigned reasons = 0;

    if (!(fabs(age) <= s->max_age)) reasons |= {{ NAME }}_STALE;
    if (!within(q, {{ absurd }}) || !within(dq, {{ absurd }})) reasons |= {{ NAME }}_BAD_MEASUREMENT;
    int blind = reasons != 0;
    /* A late tick must not be allowed a large step, and its measurement is still good. */
    if (!(dt > 0 && dt <= greater(s->max_age, s->period))) reasons |= {{ NAME }}_BAD_CLOCK, dt = s->period;
    if (!blind) {
        for (int k = 0; k < JOINTS; k++) guard->seen[k] = q[k];
        guard->has_seen = 1;
    }
    if (within(q_wanted, {{ absurd }}) && within(dq_wanted, {{ absurd }}) && within(ddq_wanted, {{ absurd }})) {
        guard->has_wanted = 1;
    } else {
        reasons |= {{ NAME }}_BAD_REFERENCE;
        q_wanted = guard->has_wanted ? guard->wanted : guard->seen;
        dq_wanted = ddq_wanted = still;
        guard->has_wanted |= guard->has_seen;
    }
    for (int k = 0; k < JOINTS; k++) guard->wanted[k] = q_wanted[k];

    advance(&guard->model, guard->wanted, dq_wanted, ddq_wanted, dt, s->without, asked);
{% if network %}
    reasons |= weigh_network(guard, dq_wanted, dt);
{% endif %}
    if (!within(asked, HUGE_VAL)) {
        reasons |= {{ NAME }}_BAD_REFERENCE, blind = 1;
        {{ name }}_reset(&guard->model);
    }
    if (blind) {
        /* With no measurement there is no feedback: only the arm's weight, where it was last seen. */
        for (int k = 0; k < JOINTS; k++) asked[k] = 0;
        if (guard->has_seen && !(s->without & {{ NAME }}_GRAVITY)) {{ name }}_gravity(guard->seen, asked);
        reasons |= limit_torque(guard, asked, dt);
    } else {
        for (int k = 0; k < JOINTS; k++) {
            error[k] = guard->wanted[k] - q[k];
            error[k] -= endless[k] * turn * floor(error[k] / turn + 0.5);
            integral[k] = clip(guard->integral[k] + s->ki[k] * error[k] * dt, -s->torque_limit[k], s->torque_limit[k]);
            asked[k] += guard->trust * guard->learned[k];
            asked[k] += s->kp[k] * error[k] + s->kd[k] * (dq_wanted[k] - dq[k]) + integral[k];
        }
        reasons |= limit_torque(guard, asked, dt);
        /* The integral does not wind up against a limit. */
        for (int k = 0; k < JOINTS; k++)
            if (!((asked[k] - guard->torque[k]) * error[k] > 0)) guard->integral[k] = integral[k];
    }
    for (int k = 0; k < JOINTS; k++) torque[k] = guard->torque[k];
    return reasons;
}
