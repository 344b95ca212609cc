#define MEMBERS {{ design.members }}
#define FED {{ design.fed }}
#define WIDTH {{ design.width }}
#define HIDDEN {{ design.hidden }}
#define ORDER {{ design.order }}
#define BANKED (2 * JOINTS)
#define BANK (ORDER * BANKED)
#define CONTEXT (BANK + HIDDEN)
#define TICK {{ design.tick }}
#define REMEMBERED {{ remembered }}

{% for key, values in arrays.items() %}
static const float {{ key }}{{ "_array" if key.endswith("_state") }}{% for size in values.shape %}[{{ size }}]{% endfor %} = {{ values | numbers }};
{% endfor %}

/* sums += x * weights */
HELPER void add_product(double *sums, const double *x, const float *weights, int rows, int columns) {
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++) sums[column] += x[row] * weights[row * columns + column];
}

/* The speeds, then the loads. */
HELPER double banked(const double *fed, int k) { return fed[k < JOINTS ? 2 * JOINTS + k : 3 * JOINTS + k]; }

/* One tick of the memory: a bank of Legendre polynomials{{ ", and a GRU" if design.hidden }}. */
static void network_tick({{ name }}_state *state, const double *fed) {
    for (int m = 0; m < MEMBERS; m++) {
        double *context = state->context[m];
        const double *before = state->earlier[m];
        for (int k = 0; k < CONTEXT; k++) state->earlier[m][k] = context[k];
        for (int row = 0; row < ORDER; row++)
            for (int k = 0; k < BANKED; k++) {
                double sum = bank_inflow[row] * banked(fed, k);
                for (int other = 0; other < ORDER; other++)
                    sum += bank_transition[row * ORDER + other] * before[other * BANKED + k];
                context[row * BANKED + k] = sum;
            }
{% if design.hidden %}
        double fresh[3 * HIDDEN], old[3 * HIDDEN];
        for (int k = 0; k < 3 * HIDDEN; k++) fresh[k] = gru_bias[m][k], old[k] = 0;
        add_product(fresh, fed, gru_input[m], FED, 3 * HIDDEN);
        add_product(old, before + BANK, gru_state_array[m], HIDDEN, 3 * HIDDEN);
        for (int k = 0; k < HIDDEN; k++) {
            const double reset = 0.5 + 0.5 * quick_tanh(0.5 * (fresh[k] + old[k]));
            const double kept = 0.5 + 0.5 * quick_tanh(0.5 * (fresh[HIDDEN + k] + old[HIDDEN + k]));
            const double candidate = quick_tanh(fresh[2 * HIDDEN + k] + reset * old[2 * HIDDEN + k]);
            context[BANK + k] = candidate + kept * (before[BANK + k] - candidate);
        }
{% endif %}
    }
}

/* From the nearest landmark of the training motion. */
static double distance_from_training(const double *fed, const double *bank) {
    double seen[FED + BANK], nearest = HUGE_VAL;
    for (int k = 0; k < FED + BANK; k++) seen[k] = focus[k] * (k < FED ? fed[k] : bank[k - FED]);
    for (int mark = 0; mark < {{ design.landmarks }}; mark++) {
        double sum = 0;
        for (int k = 0; k < FED + BANK; k++) {
            const double gap = seen[k] - landmarks[mark * (FED + BANK) + k];
            sum += gap * gap;
        }
        nearest = lesser(sum, nearest);
    }
    return sqrt(nearest);
}

static void network_respond({{ name }}_state *state, double since_tick) {
    double outputs[MEMBERS][JOINTS], context[CONTEXT];
    for (int m = 0; m < MEMBERS; m++) {
        double first[WIDTH], second[WIDTH];
        for (int k = 0; k < CONTEXT; k++)
            context[k] = state->earlier[m][k] + since_tick * (state->context[m][k] - state->earlier[m][k]);
        for (int k = 0; k < WIDTH; k++) first[k] = first_bias[m][k], second[k] = second_bias[m][k];
        add_product(first, state->fed, input_weights[m], FED, WIDTH);
        add_product(first, context, context_weights[m], CONTEXT, WIDTH);
        for (int k = 0; k < WIDTH; k++) first[k] = quick_tanh(first[k]);
        add_product(second, first, second_weights[m], WIDTH, WIDTH);
        for (int k = 0; k < WIDTH; k++) second[k] = quick_tanh(second[k]);
        for (int k = 0; k < JOINTS; k++) outputs[m][k] = output_bias[m][k];
        add_product(outputs[m], second, output_weights[m], WIDTH, JOINTS);
    }
    const double distance = distance_from_training(state->fed, context);
    const double gate = clip((reach[1] - distance) / ((double)reach[1] - reach[0]), 0, 1) * lesser(state->age / REMEMBERED, 1);
    const double beyond = greater(distance / reach[0], 1);
    for (int k = 0; k < JOINTS; k++) {
        double mean = 0, spread = 0;
        for (int m = 0; m < MEMBERS; m++) mean += outputs[m][k] / MEMBERS;
        for (int m = 0; m < MEMBERS; m++) spread += (outputs[m][k] - mean) * (outputs[m][k] - mean) / MEMBERS;
        state->learned[k] = gain[k] * gate * mean;
        const double square = band[k] + band[JOINTS + k] * spread + band[2 * JOINTS + k] * distance * distance;
        state->uncertainty[k] = sqrt(square + band[3 * JOINTS + k] * (1 - gate)) * beyond * beyond;
    }
}

/* The memory has a clock of its own, so the result does not depend on the loop's rate. */
static void step_the_network({{ name }}_state *state, const double *fed, double dt) {
    if (!state->network_started || dt > REMEMBERED) {
        state->network_started = 1;
        state->age = 0;
        for (int m = 0; m < MEMBERS; m++)
            for (int k = 0; k < CONTEXT; k++)
                state->earlier[m][k] = state->context[m][k] = k < BANKED ? banked(fed, k) : 0;
    } else {
        const double age = state->age + dt;
        for (double tick = floor(state->age / TICK) + 1; tick <= floor(age / TICK); tick++) {
            double between[FED];
            for (int k = 0; k < FED; k++)
                between[k] = state->fed[k] + (tick * TICK - state->age) / dt * (fed[k] - state->fed[k]);
            network_tick(state, between);
        }
        state->age = age;
    }
    for (int k = 0; k < FED; k++) state->fed[k] = fed[k];
    network_respond(state, state->age / TICK - floor(state->age / TICK));
}
