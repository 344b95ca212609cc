// Times the exported C code beside Pinocchio's RNEA, on the same states. benchmarks/control.py builds it.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iostream>
#include <pinocchio/algorithm/rnea.hpp>
#include <vector>

// Declared here, so that this slow file is compiled once for every arm.
extern "C" {
void arm_reset(void *state);
int arm_step(void *state, const double *, const double *, const double *, double, unsigned, double *);
void arm_rigid(const double *, const double *, const double *, double *);
}

using Clock = std::chrono::steady_clock;
constexpr int TICKS = 20000, ROUNDS = 15;

double since(Clock::time_point start) {
    return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

struct Timing {
    const char *name;
    double mean = 1e300;
    std::vector<double> single;

    template <class Work>
    void round(Work work) {
        const auto start = Clock::now();
        for (int tick = 0; tick < TICKS; tick++) work(tick);
        mean = std::min(mean, since(start) / TICKS);
        for (int tick = 0; tick < TICKS; tick++) {
            const auto before = Clock::now();
            work(tick);
            single.push_back(since(before));
        }
    }

    void print() {
        std::sort(single.begin(), single.end());
        std::printf("%s %f %f\n", name, mean, single[single.size() * 999 / 1000]);
    }
};

// The number of joints, then each one's parent, axis, placement and ten link parameters.
pinocchio::Model read_model() {
    pinocchio::Model model;
    int joints;
    std::cin >> joints;
    for (int k = 0; k < joints; k++) {
        Eigen::Matrix<double, 30, 1> line;
        for (int place = 0; place < 30; place++) std::cin >> line[place];
        const Eigen::Vector3d axis = line.segment<3>(1);
        pinocchio::JointModel joint = pinocchio::JointModelRevoluteUnaligned(axis);
        if (axis[0] == 1) joint = pinocchio::JointModelRX();
        if (axis[1] == 1) joint = pinocchio::JointModelRY();
        if (axis[2] == 1) joint = pinocchio::JointModelRZ();
        const pinocchio::SE3 placement(Eigen::Matrix4d(Eigen::Matrix4d::Map(&line[4]).transpose()));
        const auto added = model.addJoint(int(line[0]) + 1, joint, placement, std::to_string(k));
        model.appendBodyToJoint(added, pinocchio::Inertia::FromDynamicParameters(line.tail<10>()));
    }
    return model;
}

int main() {
    const pinocchio::Model model = read_model();
    pinocchio::Data data(model);
    Eigen::MatrixXd q(model.nv, TICKS), dq = q, ddq = q;
    for (int tick = 0; tick < TICKS; tick++)
        for (int k = 0; k < model.nv; k++) {
            const double rate = 0.7 + 0.3 * k, phase = rate * tick / 1000 + k;
            q(k, tick) = 0.6 * sin(phase), dq(k, tick) = 0.6 * rate * cos(phase);
            ddq(k, tick) = -rate * rate * q(k, tick);
        }
    static double torque[64], state[100000];
    arm_reset(state);
    Eigen::VectorXd x(model.nv), v = x, a = x;
    const auto peer = [&](int t) { pinocchio::rnea(model, data, x = q.col(t), v = dq.col(t), a = ddq.col(t)); };
    const auto rigid = [&](int t) { arm_rigid(&q(0, t), &dq(0, t), &ddq(0, t), torque); };
    peer(5), rigid(5);
    if ((data.tau - Eigen::VectorXd::Map(torque, model.nv)).norm() > 1e-8) return 1;
    const auto whole = [&](int t) { arm_step(state, &q(0, t), &dq(0, t), &ddq(0, t), 0.001, 0, torque); };
    Timing timings[] = {{"peer"}, {"rigid"}, {"whole"}};
    // They take turns, since the machine's speed drifts.
    for (int round = 0; round < ROUNDS; round++)
        timings[0].round(peer), timings[1].round(rigid), timings[2].round(whole);
    for (Timing &timing : timings) timing.print();
}
