/* An arm's inverse dynamics, written by torquefit. Units are SI.
 *
 * C99. It uses no heap, no variables outside the caller's structs, and no library but libm.
 * Do not compile it with -ffast-math, which would remove its tests for NaN.
 * Arrays have one entry per joint, in the order of {{ name }}_joint_name().
 */
#ifndef TORQUEFIT_{{ NAME }}_H
#define TORQUEFIT_{{ NAME }}_H

#ifdef __cplusplus
extern "C" {
#endif

#define {{ NAME }}_JOINTS {{ joints | length }}

/* For `without`: what to leave out, because the robot's own controller adds it. Join them with |. */
enum { {{ NAME }}_GRAVITY = 1, {{ NAME }}_FRICTION = 2, {{ NAME }}_OFFSETS = 4 };

typedef struct {
    /* After a step: the network's share of the torque, or zero, and the half-width of the 90% band
     * round the whole. The other fields are private. */
    double learned[{{ NAME }}_JOINTS], uncertainty[{{ NAME }}_JOINTS];
    double memory[{{ functions.state_size }}];
} {{ name }}_state;

/* UTF-8, or a null pointer if there is no such joint. */
const char *{{ name }}_joint_name(int joint);

/* Call this before the first step, and to forget the motion so far. */
void {{ name }}_reset({{ name }}_state *state);

/* The whole model's torque for one tick, `dt` seconds after the last. It returns 0, or else 1 with a torque
 * of zero if an input is NaN or beyond 1e6, dt is negative, or the result is not finite. A bad input leaves
 * the state as it was. An angle may wrap. */
int {{ name }}_step({{ name }}_state *state, const double *q, const double *dq, const double *ddq,
    double dt, unsigned without, double *torque);

/* The links alone, with no drive terms. */
void {{ name }}_rigid(const double *q, const double *dq, const double *ddq, double *torque);
void {{ name }}_gravity(const double *q, double *torque);

/* JOINTS * JOINTS entries, symmetric, with the rotors' inertia. */
void {{ name }}_mass_matrix(const double *q, double *matrix);

/* Compares this build with torques that Python computed, and returns 0 if they agree.
 * Compile with -D{{ NAME }}_SELF_TEST to get a main() that runs it. */
int {{ name }}_self_test(void);

/* The guard: physical model + a bounded share of the network + PID, within torque and rate limits.
 * It is no certified safety function. */
typedef struct {
    double kp[{{ NAME }}_JOINTS], kd[{{ NAME }}_JOINTS], ki[{{ NAME }}_JOINTS];
    double torque_limit[{{ NAME }}_JOINTS], rate_limit[{{ NAME }}_JOINTS], learned_limit[{{ NAME }}_JOINTS];
    double period, max_age;
    unsigned without;
} {{ name }}_guard_settings;

typedef struct { /* private */
    {{ name }}_guard_settings settings;
    {{ name }}_state model;
    double memory[{{ rules.inputs.memory[0] }}];
} {{ name }}_guard;

/* Why the guard intervened. */
enum {
{% for reason in reasons %}
    {{ NAME }}_{{ reason }} = {{ 2 ** loop.index0 }}{{ "," if not loop.last }}
{% endfor %}
};

/* Limits from the URDF and the training motion. The gains are zero: set them. */
void {{ name }}_guard_defaults({{ name }}_guard_settings *settings, double period);

/* Returns 1, and the guard must not be used, if a setting is negative, not finite, or a limit of zero. */
int {{ name }}_guard_start({{ name }}_guard *guard, const {{ name }}_guard_settings *settings);

/* The first step is not limited in its rate, unless this gives the torque that was last commanded.
 * It returns 1, and does nothing, if that is NaN or beyond 1e6. */
int {{ name }}_guard_continue_from({{ name }}_guard *guard, const double *torque);

/* Always gives a finite torque within the limits, and returns the reasons, or 0.
 * `age` is the seconds since q and dq were measured. */
unsigned {{ name }}_guard_step({{ name }}_guard *guard, const double *q_wanted, const double *dq_wanted,
    const double *ddq_wanted, const double *q, const double *dq, double dt, double age, double *torque);

#ifdef __cplusplus
}
#endif

#endif
