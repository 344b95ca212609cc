"""Exact federation: sites summarise their logs under one recipe, and the summaries add."""

from torquefit.federate.exact._folds import ROWS_PER_CYCLE
from torquefit.federate.exact._merge import merge
from torquefit.federate.exact._recipe import SharedRecipe, make_recipe, read_recipe
from torquefit.federate.exact._share import SiteSummary, make_share, read_share
from torquefit.federate.exact._text import recipe_text, share_text, sites_text

__all__ = [
    "ROWS_PER_CYCLE",
    "SharedRecipe",
    "SiteSummary",
    "make_recipe",
    "make_share",
    "merge",
    "read_recipe",
    "read_share",
    "recipe_text",
    "share_text",
    "sites_text",
]
