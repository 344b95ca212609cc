/* An arm's inverse dynamics, written by torquefit. Units are SI.
 *
 * C99. It uses no heap, no variables outside the caller's structs, and no library but libm.
 * Do not compile it with -ffast-math, which would remove its tests for NaN.
 * -D{{ NAME }}_NO_ADAPTER leaves out the adapter and the contact observer, which take most of the compiler's time.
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

/* The state filter: velocities and accelerations from noisy measurements, with no later sample. */
typedef struct {
    double q[{{ NAME }}_JOINTS], dq[{{ NAME }}_JOINTS], ddq[{{ NAME }}_JOINTS]; /* after a step; the rest is private */
    double period, bandwidth, memory[{{ functions.filter_rules.inputs.memory | size }}];
} {{ name }}_filter;

/* `bandwidth` is in Hz, or 0 for the model's own. It returns 1, and the filter must not be used, if that is
 * negative, the period is not positive, or either is not finite. */
int {{ name }}_filter_start({{ name }}_filter *filter, double period, double bandwidth);

/* `dq` is a null pointer if the robot reports no velocity. It returns 1, and changes nothing, if an input is
 * NaN or beyond 1e6, or dt is not positive. An angle may wrap. */
int {{ name }}_filter_step({{ name }}_filter *filter, const double *q, const double *dq, double dt);

typedef struct { /* private */
    {{ name }}_state state;
    double rubbing[{{ functions.reader.inputs.rubbing | size }}];
} {{ name }}_reader;

{% if functions.follows %}
{% set learning = functions.adapter.learning_inputs %}
/* The links at which a payload hangs and a contact's force is given, and at which a force sensor measures. */
#define {{ NAME }}_TOOL {{ links.tool | text }}
#define {{ NAME }}_SENSOR {{ links.sensor | text }}

/* The adapter: follows a changing payload and friction while the arm runs. */
typedef struct {
    /* The payload beyond the model's: mass, mx, my, mz, Ixx, Ixy, Iyy, Ixz, Iyz, Izz, about the tool's origin.
     * Then each motor's friction. The rest is private. */
    double inertial_parameters[10], dry_friction[{{ NAME }}_JOINTS], viscous_friction[{{ NAME }}_JOINTS];
    double seconds, values[{{ learning["values"] | size }}], layer[{{ learning.layer | size }}];
    double memory[{{ learning.memory | size }}], beliefs[{{ learning.beliefs | size }}];
    {{ name }}_reader measured, planned;
    unsigned without;
} {{ name }}_adapter;

/* Returns to the model as it was fitted. `memory` is the seconds of motion over which it forgets, such as 20.
 * `without` applies to its feed-forward, in which the payload's weight always stays. It returns 1, and the
 * adapter must not be used, if `memory` is not positive and finite. */
int {{ name }}_adapter_start({{ name }}_adapter *adapter, double memory, unsigned without);

/* Learns from one tick's measurements. `torque` includes gravity. `wrench` is a null pointer, or the force and
 * the moment that the surroundings put on the sensor's link, along its axes. It returns 1, and changes
 * nothing, if an input is NaN or beyond 1e6, or dt is not positive. */
int {{ name }}_adapter_update({{ name }}_adapter *adapter, const double *q, const double *dq, const double *ddq,
    const double *torque, double dt, const double *wrench);

/* The adapted feed-forward for a planned state. It returns 1, and a torque of zero, for such an input or if
 * the result is not finite. */
int {{ name }}_adapter_step({{ name }}_adapter *adapter, const double *q, const double *dq, const double *ddq,
    double dt, double *torque);

/* The contact observer. It is no safety function. */
typedef struct {
    /* After a step: the external torque, the force at the tool along the base's axes, and whether there is a
     * contact. Then the external torques that are one. The rest is private. */
    double torque[{{ NAME }}_JOINTS], force[3];
    int touching;
    double thresholds[{{ NAME }}_JOINTS];
    double period, memory[{{ functions.contacts.step.inputs.memory | size }}];
    {{ name }}_reader model;
} {{ name }}_observer;

/* `thresholds` is a null pointer for the model's own. It returns 1, and the observer must not be used, if one
 * of them or the period is not positive and finite. */
int {{ name }}_observer_start({{ name }}_observer *observer, double period, const double *thresholds);

/* `torque` is the measured one, with gravity. It returns 1, and changes nothing, if an input is NaN or beyond
 * 1e6, or dt is not positive. It also returns 1, and starts afresh, if the model's torque is not finite. */
int {{ name }}_observer_step({{ name }}_observer *observer, const double *q, const double *dq, const double *torque,
    double dt);
{% else %}
/* There is no adapter and no contact observer: this model lacks a joint's torque. */
{% endif %}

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
    {{ name }}_reader model;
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
{% if functions.follows %}

/* The same, with the adapter's latest estimates in the feed-forward. Keep to one of the two for a guard. */
unsigned {{ name }}_guard_step_adapted({{ name }}_guard *guard, const {{ name }}_adapter *adapter,
    const double *q_wanted, const double *dq_wanted, const double *ddq_wanted, const double *q, const double *dq,
    double dt, double age, double *torque);
{% endif %}

#ifdef __cplusplus
}
#endif

#endif
