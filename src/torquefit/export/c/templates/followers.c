{% macro routine(lines, reader, without, refusal) %}
    double query_q[JOINTS], query_dq[JOINTS], query_ddq[JOINTS], query_smooth[JOINTS], query_dt[1], query_continues[1];
    double refused[1];
    const double *dt = &seconds;
    reading_of_model reading;
    {
{{ body(lines.ask) }}    }
    if (refused[0] != 0) {{ refusal }}
    read_model({{ reader }}, query_q, query_dq, query_ddq, query_smooth, query_dt, query_continues, {{ without }}, &reading);
    READ(reading, {{ without }});
    {
{{ body(lines.finish) }}    }
{% endmacro %}
{% for table in functions.tables[functions.own_tables:] %}
{{ table }}
{% endfor %}

typedef struct {
    result_of_tick tick;
    double inertial[JOINTS], regressor[10 * JOINTS], dry[JOINTS];
} reading_of_model;

/* Names a reading's arrays as the traced code does. */
#define READ(reading, without) \
    const double friction[] = {!((without) & {{ NAME }}_FRICTION)}, offsets[] = {!((without) & {{ NAME }}_OFFSETS)}; \
    double *physical = reading.tick.physical, *residual = reading.tick.residual, *features = reading.tick.features; \
    double *inertial = reading.inertial, *regressor = reading.regressor, *dry = reading.dry

static void read_model({{ name }}_reader *reader, const double *q, const double *dq, const double *ddq,
    const double *smooth, const double *dt, const double *continues, unsigned without, reading_of_model *reading) {
    double *rubbing = reader->rubbing, *inertial = reading->inertial, *regressor = reading->regressor, *dry = reading->dry;
    if (continues[0] == 0) memset(reader, 0, sizeof *reader);
    run_tick(&reader->state, q, dq, smooth, dt[0], without, &reading->tick);
{{ body(functions.parts) }}}

static void report_estimates({{ name }}_adapter *adapter) {
    const double *values = adapter->values;
    double *inertial_parameters = adapter->inertial_parameters;
    double *dry_friction = adapter->dry_friction, *viscous_friction = adapter->viscous_friction;
{{ body(functions.reported) }}}

CALLED void learn_from_row({{ name }}_adapter *adapter) {
    const double *seconds = &adapter->seconds;
    double *values = adapter->values, *layer = adapter->layer, *memory = adapter->memory, *beliefs = adapter->beliefs;
{{ body(functions.learn) }}    report_estimates(adapter);
}

int {{ name }}_adapter_start({{ name }}_adapter *adapter, double memory, unsigned without) {
    memset(adapter, 0, sizeof *adapter);
    adapter->seconds = memory;
    adapter->without = without;
    report_estimates(adapter);
    return !positive(memory);
}

int {{ name }}_adapter_update({{ name }}_adapter *adapter, const double *q, const double *dq, const double *ddq,
    const double *torque, double seconds, const double *sensed) {
    const double none[6] = {0}, *wrench = sensed ? sensed : none, *values = adapter->values, *layer = adapter->layer;
    double *memory = adapter->memory, errors[2 * JOINTS], due[1], teaches[1];
{{ routine(functions.sense, "&adapter->measured", "0", "return 1;") }}    (void)errors, (void)due;
    if (teaches[0] != 0) learn_from_row(adapter);
    return 0;
}

int {{ name }}_adapter_step({{ name }}_adapter *adapter, const double *q, const double *dq, const double *ddq,
    double seconds, double *torque) {
    const double *values = adapter->values, *layer = adapter->layer;
    double failed[1];
{{ routine(functions.adapted_step, "&adapter->planned", "adapter->without", "return memset(torque, 0, JOINTS * sizeof *torque), 1;") }}    return failed[0] != 0;
}

int {{ name }}_observer_start({{ name }}_observer *observer, double period, const double *thresholds) {
    static const double usual[JOINTS] = {{ functions.contacts.thresholds | numbers }};
    double chosen[JOINTS]; /* They may be the observer's own. */
    int good = positive(period);
    memcpy(chosen, thresholds ? thresholds : usual, sizeof chosen);
    memset(observer, 0, sizeof *observer);
    observer->period = period;
    for (int k = 0; k < JOINTS; k++) good &= positive(observer->thresholds[k] = chosen[k]);
    return !good;
}

int {{ name }}_observer_step({{ name }}_observer *observer, const double *q, const double *dq, const double *torque,
    double seconds) {
    const double *period = &observer->period, *thresholds = observer->thresholds;
    double *memory = observer->memory, *external = observer->torque, *force = observer->force;
    double touching[1], failed[1], exceeding[1], suspected[1];
{{ routine(functions.observe, "&observer->model", "0", "return 1;") }}    (void)exceeding, (void)suspected;
    observer->touching = touching[0] != 0;
    return failed[0] != 0;
}
