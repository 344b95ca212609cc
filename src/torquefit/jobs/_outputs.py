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
            gets the suffix .old, since it would pass for a part of these results.
    """
    files, inputs, refused = dict(results), list(inputs), dict[Path, InputError]()
    for path, export in exports.items():
        try:
            files |= export(path)
        except InputError as error:
            refused[path] = error
    older = {path: path.with_name(f"{path.name}.old") for path in refused if path.exists()}
    check_outputs([*refused, *older.values()], inputs)
    write_files(files, inputs)
    for path, aside in older.items():
        with writing(path):
            path.replace(aside)
    for refusal in refused.values():
        names = " or ".join(path.name for path in refused)
        mend = f"{refusal.mend} The {what} and its report were written, but no new {names}."
        mend += "".join(f" The older {path.name} is now {aside.name}." for path, aside in older.items())
        raise InputError(refusal.place, refusal.cause, mend, refusal.code)
