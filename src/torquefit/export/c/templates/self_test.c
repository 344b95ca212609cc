int {{ name }}_self_test(void) {
    /* Each tick's q, dq and ddq, then Python's torque and uncertainty. */
    static const double ticks[{{ example | length }}][5][JOINTS] = {{ example | numbers }};
    {{ name }}_state state;
    double torque[JOINTS];
    int wrong = 0;
    {{ name }}_reset(&state);
    for (int t = 0; t < {{ example | length }}; t++) {
        wrong |= {{ name }}_step(&state, ticks[t][0], ticks[t][1], ticks[t][2], {{ example_step }}, 0, torque);
        for (int k = 0; k < JOINTS; k++) {
            wrong |= !(fabs(torque[k] - ticks[t][3][k]) < {{ tolerance }});
            wrong |= !(fabs(state.uncertainty[k] - ticks[t][4][k]) < {{ tolerance }});
        }
    }
    return wrong;
}

#ifdef {{ NAME }}_SELF_TEST
#include <stdio.h>

int main(void) {
    const int wrong = {{ name }}_self_test();
    puts(wrong ? "This build does NOT give the model's torques." : "This build gives the model's torques.");
    return wrong;
}
#endif
