int {{ name }}_filter_start({{ name }}_filter *filter, double period, double bandwidth) {
    memset(filter, 0, sizeof *filter);
    filter->period = period;
    filter->bandwidth = bandwidth == 0 ? {{ functions.filter_rules.bandwidth }} : bandwidth;
    return !(positive(period) && positive(filter->bandwidth));
}

int {{ name }}_filter_step({{ name }}_filter *filter, const double *q, const double *velocity, double seconds) {
    const double still[JOINTS] = {0}, *dq = velocity ? velocity : still, has_dq[] = {velocity != 0};
    const double *dt = &seconds, *period = &filter->period, *bandwidth = &filter->bandwidth;
    double *memory = filter->memory, filtered[3 * JOINTS], refused[1];
{{ body(functions.filter) }}    if (refused[0] != 0) return 1;
    for (int k = 0; k < JOINTS; k++) {
        filter->q[k] = filtered[k];
        filter->dq[k] = filtered[JOINTS + k];
        filter->ddq[k] = filtered[2 * JOINTS + k];
    }
    return 0;
}
