"""A contract for import-linter, whose wildcards cannot match part of a module's name."""

import re

from importlinter import Contract, ContractCheck, output


class PrivateModules(Contract):
    """A module whose name starts with an underscore is imported only from within its own package."""

    def check(self, graph, verbose):
        breaches = [
            f"{importer} -> {module}"
            for module in sorted(graph.modules)
            if (private := re.match(r"(.+\.)_[a-z]", module))
            for importer in sorted(graph.find_modules_that_directly_import(module))
            if not f"{importer}.".startswith(private[1])
        ]
        return ContractCheck(kept=not breaches, metadata={"breaches": breaches})

    def render_broken_contract(self, check):
        for breach in check.metadata["breaches"]:
            output.print_error(breach)
