{% macro body(lines) %}
{% for line in lines %}
    {{ line }}
{% endfor %}
{% endmacro %}
/* Written by torquefit. The header says what each function does. */
#include "{{ header }}"

#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "Compile this file without -ffast-math and -ffinite-math-only: they remove its tests for NaN."
#endif

#define JOINTS {{ NAME }}_JOINTS
#define MEMORY {{ functions.state_size }}

{% include "functions.c" %}

{% for table in functions.tables[:functions.own_tables] %}
{{ table }}
{% endfor %}

const char *{{ name }}_joint_name(int joint) {
    switch (joint) {
{% for joint in joints %}
    case {{ loop.index0 }}: return {{ joint | text }};
{% endfor %}
    default: return 0;
    }
}

void {{ name }}_rigid(const double *q, const double *dq, const double *ddq, double *torque) {
{{ body(functions.rigid) }}}

void {{ name }}_gravity(const double *q, double *torque) {
{{ body(functions.gravity) }}}

void {{ name }}_mass_matrix(const double *q, double *matrix) {
{{ body(functions.mass_matrix) }}}

typedef struct {
    double torque[JOINTS], physical[JOINTS], residual[JOINTS], uncertainty[JOINTS], refused[1];
    double features[{{ functions.reader.width }}];
} result_of_tick;

{% for function, lines in functions.ticks.items() %}
static void tick_{{ function }}(double *state, const double *q, const double *dq, const double *ddq, const double *dt,
    const double *friction, const double *offsets, result_of_tick *result) {
    double *torque = result->torque, *physical = result->physical, *residual = result->residual;
    double *uncertainty = result->uncertainty, *refused = result->refused, *features = result->features;
{{ body(lines) }}}

{% endfor %}
static void run_tick({{ name }}_state *state, const double *q, const double *dq, const double *ddq, double dt,
    unsigned without, result_of_tick *result) {
    const double friction = !(without & {{ NAME }}_FRICTION), offsets = !(without & {{ NAME }}_OFFSETS);
    (without & {{ NAME }}_GRAVITY ? tick_without_weight : tick_with_weight)(
        state->memory, q, dq, ddq, &dt, &friction, &offsets, result);
    if (result->refused[0] != 0) return;
    for (int k = 0; k < JOINTS; k++) state->learned[k] = result->residual[k], state->uncertainty[k] = result->uncertainty[k];
}

void {{ name }}_reset({{ name }}_state *state) {
    for (int k = 0; k < MEMORY; k++) state->memory[k] = 0;
    for (int k = 0; k < JOINTS; k++) state->learned[k] = state->uncertainty[k] = 0;
}

int {{ name }}_step({{ name }}_state *state, const double *q, const double *dq, const double *ddq,
    double dt, unsigned without, double *torque) {
    result_of_tick result;
    run_tick(state, q, dq, ddq, dt, without, &result);
    for (int k = 0; k < JOINTS; k++) torque[k] = result.torque[k];
    return result.refused[0] != 0;
}

{% include "filter.c" %}

{% if functions.follows %}
#ifndef {{ NAME }}_NO_ADAPTER
{% include "followers.c" %}
#endif

{% endif %}
{% include "guard.c" %}

{% include "self_test.c" %}
