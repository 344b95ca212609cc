"""Writes a job's results, so that a simulator file that is refused does not lose them."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from torquefit.base.errors import InputError
from torquefit.base.files import Content, check_outputs, write_files, writing

Export = Callable[[Path], Mapping[Path, Content]]  # a simulator file's path → it and the files that it needs


def write_results(
    what: str, results: Mapping[Path, Content], exports: Mapping[Path, Export], inputs: Iterable[Path]
) -> None:
    """Write the results of a `what`, such as "twin", and its simulator files.

    Raises:
        InputError: If a simulator file is refused, once the others are written. An older one of its name
            is removed, since it would pass for a part of these results.
    """
    files, inputs, refused = dict(results), list(inputs), dict[Path, InputError]()
    for path, export in exports.items():
        try:
            files |= export(path)
        except InputError as error:
            refused[path] = error
    check_outputs(refused, inputs)
    write_files(files, inputs)
    older = [path for path in refused if path.exists()]
    for path in older:
        with writing(path):
            path.unlink()
    for refusal in refused.values():
        names = " or ".join(path.name for path in refused)
        mend = f"{refusal.mend} The {what} and its report were written, but no new {names}."
        mend += "".join(f" The older {path.name} was removed." for path in older)
        raise InputError(refusal.place, refusal.cause, mend, refusal.code)
