"""The demo's arm in MuJoCo, under a guard that sees only noisy measurements."""



from torquefit import sim

PERIOD = sim.TIMESTEP
