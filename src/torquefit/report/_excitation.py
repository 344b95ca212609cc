"""What the motion failed to show, in sentences."""

from torquefit.model import Fitted

_LITTLE_SECONDS = 0.5
_LITTLE_RANGE = 0.15  # of the joint's limits, or of a turn
_FAST = 3.0  # rad/s; a URDF's speed limit is often a placeholder far above this


def excitation_notes(fitted: Fitted) -> list[str]:
    results, notes = fitted.results, []
    for joint, seen in zip(fitted.arm.joints, results.coverage, strict=True):
        span = joint.limits[1] - joint.limits[0] if joint.limits else float("inf")
        span = span if joint.kind == "prismatic" else min(span, 6.28)
        travel = seen.highest - seen.lowest
        if seen.seconds_forward + seen.seconds_backward < _LITTLE_SECONDS:
            notes.append(f"{joint.name} hardly moved, so its friction and rotor inertia are unknown.")
        elif min(seen.seconds_forward, seen.seconds_backward) < _LITTLE_SECONDS:
            notes.append(
                f"{joint.name} moved in one direction only, so its friction and offset are confused."
            )
        elif travel < _LITTLE_RANGE * span < float("inf"):
            notes.append(f"{joint.name} covered only {travel / span:.0%} of its range. Move it further.")
        elif seen.top_speed < _LITTLE_RANGE * min(joint.top_speed, _FAST):
            speed = f"{seen.top_speed:.2g} {joint.position_unit}/s"
            notes.append(f"{joint.name} reached only {speed}, so its friction at speed is a guess.")
    kept = sum(estimate.label == "kept from the URDF" for estimate in results.links)
    if kept:
        notes.append(
            f"{kept} of the {len(results.links)} link parameters had too little effect on the torque, "
            "and stay near the URDF's. Some never have any, such as the first link's mass. "
            "Faster motion reveals inertias."
        )
    return notes
