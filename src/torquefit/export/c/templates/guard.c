void {{ name }}_guard_defaults({{ name }}_guard_settings *settings, double period) {
    static const double torque_limit[JOINTS] = {{ rules.effort | numbers }};
    static const double learned_limit[JOINTS] = {{ rules.learned_limit | numbers }};
    for (int k = 0; k < JOINTS; k++) {
        settings->kp[k] = settings->kd[k] = settings->ki[k] = 0;
        settings->torque_limit[k] = torque_limit[k];
        settings->rate_limit[k] = {{ full_swings }} * torque_limit[k];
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
    }
    guard->settings = *settings;
    for (int k = 0; k < {{ rules.inputs.memory[0] }}; k++) guard->memory[k] = 0;
    for (int k = 0; k < {{ functions.reader.inputs.rubbing | size }}; k++) guard->model.rubbing[k] = 0;
    {{ name }}_reset(&guard->model.state);
    return !good;
}

int {{ name }}_guard_continue_from({{ name }}_guard *guard, const double *torque) {
    double *memory = guard->memory, refused[1];
{{ body(functions.continued) }}    return refused[0] != 0;
}

{% macro guard_locals() %}
    const {{ name }}_guard_settings *s = &guard->settings;
    const double *kp = s->kp, *kd = s->kd, *ki = s->ki, *period = &s->period, *max_age = &s->max_age;
    const double *torque_limit = s->torque_limit, *rate_limit = s->rate_limit, *learned_limit = s->learned_limit;
    const double *dt = &seconds, *age = &delay;
    double *memory = guard->memory;
    double screened_q[JOINTS], screened_dq[JOINTS], screened_ddq[JOINTS], screened_dt[1], screened_seen[JOINTS];
    double weight[JOINTS] = {0}, screened_blind[1], reasons[1];
    { /* Replaces the inputs that are unusable. */
{{ body(functions.screen) }}    }
{% endmacro %}
{% macro command() %}
    { /* Adds the feedback, and keeps to the limits. */
{{ body(functions.command) }}    }
    return (unsigned)reasons[0];
{% endmacro %}
unsigned {{ name }}_guard_step({{ name }}_guard *guard, const double *q_wanted, const double *dq_wanted,
    const double *ddq_wanted, const double *q, const double *dq, double seconds, double delay, double *torque) {
{{ guard_locals() }}    result_of_tick model;
    const double *physical = model.physical, *residual = model.residual;
    run_tick(&guard->model.state, screened_q, screened_dq, screened_ddq, screened_dt[0], s->without, &model);
    /* The weight is used only when something has failed. */
    if ((screened_blind[0] != 0 || model.refused[0] != 0) && !(s->without & {{ NAME }}_GRAVITY))
        {{ name }}_gravity(screened_seen, weight);
{{ command() }}}
{% if functions.follows %}

#ifndef {{ NAME }}_NO_ADAPTER
unsigned {{ name }}_guard_step_adapted({{ name }}_guard *guard, const {{ name }}_adapter *adapter,
    const double *q_wanted, const double *dq_wanted, const double *ddq_wanted, const double *q, const double *dq,
    double seconds, double delay, double *torque) {
{{ guard_locals() }}    const double *values = adapter->values, *layer = adapter->layer, one = 1;
    const unsigned without = s->without | adapter->without;
    reading_of_model reading;
    (void)screened_blind;
    read_model(&guard->model, screened_q, screened_dq, screened_ddq, screened_ddq, screened_dt, &one, without, &reading);
    READ(reading, without);
    { /* Adds the adapter's estimates. */
{{ body(functions.adapted) }}    }
    if (!(without & {{ NAME }}_GRAVITY)) {{ name }}_gravity(screened_seen, weight);
    {
{{ body(functions.payload_weight) }}    }
{{ command() }}}
#endif
{% endif %}
