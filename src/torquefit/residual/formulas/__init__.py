"""Short equations for the torque that the physical model leaves over."""

from torquefit.residual.formulas._fit import fit_with_formulas, fit_with_ripples

__all__ = ["fit_with_formulas", "fit_with_ripples"]
