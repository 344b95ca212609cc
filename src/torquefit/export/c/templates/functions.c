/* A model may not need all of these. The long ones are called: dozens of copies would overflow the
   processor's cache of instructions. */
#if defined(__GNUC__)
#define HELPER static inline __attribute__((unused, always_inline))
#define CALLED static __attribute__((unused, noinline))
#else
#define HELPER static inline
#define CALLED static inline
#endif

HELPER double lesser(double a, double b) { return a > b ? b : a; }
HELPER double greater(double a, double b) { return a < b ? b : a; }
HELPER double sign_of(double x) { return (x > 0) - (x < 0); }

HELPER int positive(double x) { return x > 0 && x < HUGE_VAL; }

HELPER double quick_floor(double x) {
    if (!(fabs(x) < 1e9)) return floor(x);
    const int whole = (int)x;
    return whole - (whole > x);
}

/* libm's functions would cost more than the dynamics. These series are good to about 1e-15.
   This one needs |x| < 700. */
HELPER double moderate_exp(double x) {
    /* exp(x) = 2^(steps / 64) * exp(r), with r so small that six terms suffice. */
    static const double roots_of_two[64] = {{ roots_of_two | numbers }};
    union { uint64_t bits; double value; } power;
    const int steps = (int)(x * 92.33248261689366 + (1023 * 64 + 0.5));
    const double r = x - (steps - 1023 * 64) * 0.010830424696249145, s = r * r;
    power.bits = (uint64_t)(steps >> 6) << 52;
    return power.value * roots_of_two[steps & 63] * ({{ series(0, 3, "s") }}
        + r * ({{ series(1, 3, "s") }}));
}

CALLED double quick_exp(double x) {
    if (!(fabs(x) < 700)) return x < 0 ? 0 : exp(x);
    return moderate_exp(x);
}

CALLED double quick_tanh(double x) {
    if (!(fabs(x) < 18)) return x > 0 ? 1 : x < 0 ? -1 : x;
    return 1 - 2 / (moderate_exp(2 * x) + 1);
}

/* Brings an angle to within a quarter turn of zero, and returns the sign that this costs. */
HELPER double fold(double *angle) {
    const int half_turns = (int)(*angle * 0.3183098861837907 + 65536.5) - 65536;
    *angle = (*angle - half_turns * 3.1415926534682512) - half_turns * 1.2154201013012384e-10;
    return 1 - 2 * (int)((unsigned)half_turns & 1u);
}

CALLED double quick_sin(double x) {
    if (!(fabs(x) < 1e5)) return sin(x);
    const double sign = fold(&x), s = -x * x;
    return sign * x * ({{ series(1, 10, "s") }});
}

CALLED double quick_cos(double x) {
    if (!(fabs(x) < 1e5)) return cos(x);
    const double sign = fold(&x), s = -x * x;
    return sign * ({{ series(0, 10, "s") }});
}
