/* Times the exported filter, adapter and observer on rows of q, dq, ddq and torque from standard input. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "arm.h"

#define ROWS 20000
#define TIME(name, call) \
    for (int k = 0; k < ROWS; k++) { \
        double (*x)[ARM_JOINTS] = rows[k]; \
        const double start = microseconds(); \
        if (call) return 1; \
        times[k] = microseconds() - start; \
    } \
    qsort(times, ROWS, sizeof *times, rising); \
    printf("%-20s %5.1f µs, 99%% under %5.1f µs\n", name, times[ROWS / 2], times[ROWS * 99 / 100])

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e6 * now.tv_sec + 1e-3 * now.tv_nsec;
}

static int rising(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void) {
    static double rows[ROWS][4][ARM_JOINTS], times[ROWS], torque[ARM_JOINTS];
    static arm_filter filter;
    static arm_adapter adapter;
    static arm_observer observer;
    if (fread(rows, sizeof rows, 1, stdin) != 1) return 1;
    arm_filter_start(&filter, 0.001, 0);
    arm_adapter_start(&adapter, 20, 0);
    arm_observer_start(&observer, 0.001, NULL);
    TIME("arm_filter_step", arm_filter_step(&filter, x[0], x[1], 0.001));
    TIME("arm_adapter_update", arm_adapter_update(&adapter, x[0], x[1], x[2], x[3], 0.001, NULL));
    TIME("arm_adapter_step", arm_adapter_step(&adapter, x[0], x[1], x[2], 0.001, torque));
    TIME("arm_observer_step", arm_observer_step(&observer, x[0], x[1], x[3], 0.001));
    printf("an adapter takes %zu bytes\n", sizeof adapter);
    return 0;
}
