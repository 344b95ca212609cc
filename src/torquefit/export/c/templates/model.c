{% macro body(lines) %}
{% for line in lines %}
    {{ line }}
{% endfor %}
{% endmacro %}
/* Written by torquefit. The header says what each function does. */
#include "{{ header }}"

#include <math.h>
#include <stdint.h>

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "Compile this file without -ffast-math and -ffinite-math-only: they remove its tests for NaN."
#endif

#define JOINTS {{ NAME }}_JOINTS
#define MEMORY {{ bodies.memory_size }}

{% include "functions.c" %}

const char *{{ name }}_joint_name(int joint) {
    switch (joint) {
{% for joint in joints %}
    case {{ loop.index0 }}: return {{ joint | text }};
{% endfor %}
    default: return 0;
    }
}

void {{ name }}_rigid(const double *q, const double *dq, const double *ddq, double *torque) {
    (void)q, (void)dq, (void)ddq;
{{ body(bodies.rigid) }}}

void {{ name }}_gravity(const double *q, double *torque) {
    (void)q;
{{ body(bodies.gravity) }}}

void {{ name }}_mass_matrix(const double *q, double *matrix) {
    (void)q;
{{ body(bodies.mass_matrix) }}}

{% for function, lines in (("with_gravity", bodies.step), ("without_gravity", bodies.weightless_step)) %}
static void {{ function }}(const double *q, const double *dq, const double *ddq, double dt, double friction,
    double offsets, int started, double *memory, double *torque, double *fed) {
    (void)q, (void)dq, (void)ddq, (void)dt, (void)friction, (void)offsets, (void)started, (void)memory, (void)fed;
{{ body(lines) }}}

{% endfor %}
{% if network %}
{% include "network.c" %}

{% endif %}
void {{ name }}_reset({{ name }}_state *state) {
    state->started = 0;
    for (int k = 0; k < MEMORY; k++) state->memory[k] = 0;
    for (int k = 0; k < JOINTS; k++) state->learned[k] = state->uncertainty[k] = 0;
{% if network %}
    state->network_started = 0;
{% endif %}
}

/* Gives the physical torque, and leaves the network's in the state. */
static void advance({{ name }}_state *state, const double *q, const double *dq, const double *ddq, double dt,
    unsigned without, double *physical) {
    const double friction = !(without & {{ NAME }}_FRICTION), offsets = !(without & {{ NAME }}_OFFSETS);
    double fed[{{ design.fed if network else 1 }}];
    (without & {{ NAME }}_GRAVITY ? without_gravity : with_gravity)(
        q, dq, ddq, dt, friction, offsets, state->started, state->memory, physical, fed);
    state->started = 1;
{% if network %}
    step_the_network(state, fed, dt);
{% endif %}
}

int {{ name }}_step({{ name }}_state *state, const double *q, const double *dq, const double *ddq,
    double dt, unsigned without, double *torque) {
    double whole[JOINTS];
    int good = dt >= 0 && within(q, {{ absurd }}) && within(dq, {{ absurd }}) && within(ddq, {{ absurd }});
    if (good) {
        advance(state, q, dq, ddq, dt, without, whole);
        for (int k = 0; k < JOINTS; k++) whole[k] += state->learned[k];
        good = within(whole, HUGE_VAL);
        if (!good) {{ name }}_reset(state);
    }
    for (int k = 0; k < JOINTS; k++) torque[k] = good ? whole[k] : 0;
    return !good;
}

{% include "guard.c" %}

{% include "self_test.c" %}
